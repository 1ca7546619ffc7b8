"""Encoders that migrations need, frozen at the format that they write. They never follow a change in the live code."""
