"""Fit the member models, evaluate each fit on a holdout of recent days, and fit the blend on the same days."""
