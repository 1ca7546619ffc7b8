"""Validation of range, fill value and unit, for observations and guidance from any source. Start at `pipeline`."""
