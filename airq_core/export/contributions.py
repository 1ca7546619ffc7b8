"""Export contributions as tables with one row per issue, lead, variable and factor."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from airq_core.domain.contributions import FACTORS
from airq_core.domain.variables import VARIABLES
from airq_core.store.explanations import load_contributions
from airq_core.store.issues import Issue

CONTRIBUTION_HEADER = ["city", "origin", "valid_at", "lead", "variable", "factor", "value"]


def load_contribution_table(connection: Connection, issues: Sequence[Issue]) -> pd.DataFrame:
    """Load the contributions of published daily `issues` under `CONTRIBUTION_HEADER`. `valid_at` is an ISO date."""
    contributions = load_contributions(connection, issues)
    tables = []
    for issue in issues:
        if issue.id not in contributions:
            continue
        values = contributions[issue.id].values
        has_value = np.isfinite(values)
        day_indices, variable_indices, factor_indices = np.nonzero(has_value)
        columns = {
            "city": issue.city,
            "origin": issue.origin,
            "valid_at": np.array([f"{day:%Y-%m-%d}" for day in contributions[issue.id].days], object)[day_indices],
            "lead": issue.first_lead + day_indices,
            "variable": np.array(VARIABLES, object)[variable_indices],
            "factor": np.array(FACTORS, object)[factor_indices],
            "value": values[has_value] + 0.0,  # turns -0.0 into 0.0
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=CONTRIBUTION_HEADER)
