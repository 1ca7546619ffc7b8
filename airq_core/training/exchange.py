"""Exporting the serving fit, and putting another installation's fit into service."""

from datetime import datetime

from sqlalchemy import Connection

from airq_core.domain.variables import EVERY_CITY, PUBLISHED, REGIONAL
from airq_core.errors import AirqError
from airq_core.models.saving import load_model
from airq_core.store import fits, trainings
from airq_core.training.fit_file import FitFile


def export_serving_fit(connection: Connection) -> FitFile:
    """Return the serving version of `regional`, with the serving blend. Raise AirqError if none serves or loads."""
    versions = {fit.model: fit for fit in fits.list_serving_fits(connection, cities=[EVERY_CITY])}
    if REGIONAL not in versions:
        raise AirqError(f"{REGIONAL} has no fit in service, so there is nothing to export. Run `airq run train`.")
    model_data = fits.load_fit_data(connection, versions[REGIONAL].version)
    blend_data = fits.load_fit_data(connection, versions[PUBLISHED].version) if PUBLISHED in versions else None
    return FitFile(model_data, blend_data, load_model(model_data).trained_through_)


def import_fit(connection: Connection, fit: FitFile, file_name: str, now: datetime) -> None:
    """Store `fit` as the serving versions of `regional` and of the blend. Earlier versions are kept.

    Raises:
        AirqError: It was trained on data from after `now`, so no forecast could use it.
    """
    if fit.trained_through > now:
        raise AirqError(
            f"{file_name} was trained on data up to {fit.trained_through:%Y-%m-%d %H:%M}, which is in the future. "
            "Check the clocks of both machines."
        )
    for model, data in ((REGIONAL, fit.model_data), (PUBLISHED, fit.blend_data)):
        if data:
            fits.save_imported_fit(connection, model, data, fit.trained_through, now, file_name)
            trainings.clear_training_outcome(connection, model, EVERY_CITY)
