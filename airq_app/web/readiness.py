"""Load what the template `readiness.html` shows: the serving fit's inputs, and the state of the other models."""

from dataclasses import dataclass
from datetime import datetime

from airq_app.web.context import AppContext
from airq_core.domain.variables import PUBLISHED, REGIONAL
from airq_core.operations.readiness import Readiness, assess_readiness, group_paper_models
from airq_core.store.trainings import FitStatus, list_fit_statuses

MAX_LISTED_FITS = 5  # `airq models` lists all


@dataclass(frozen=True)
class ReadinessCard:
    """The contents of the overview's card about the models."""

    readiness: Readiness
    other_fits: list[FitStatus]  # plug-ins, and the papers' models that need attention
    paper_models_line: str | None


def load_readiness_card(context: AppContext, as_of: datetime) -> ReadinessCard:
    """Load the card for the watched cities. The other models' states are known only for the present."""
    cities = context.list_watched_cities()
    with context.database.read() as connection:
        readiness = assess_readiness(connection, context.settings, cities, as_of)
        statuses = list_fit_statuses(connection, cities)
    listed_fits, paper_models_line = group_paper_models(statuses, context.clock())
    other_fits = [fit for fit in listed_fits if fit.model not in (REGIONAL, PUBLISHED)]
    return ReadinessCard(readiness, other_fits[:MAX_LISTED_FITS], paper_models_line)
