"""Tasks that limit the installation's disk use."""

import logging

from airq_core.operations import retention
from tasks.run import SECONDS_PER_MINUTE, RunContext, define_task

log = logging.getLogger(__name__)


@define_task(name="prune", timeout_seconds=60 * SECONDS_PER_MINUTE)  # the name that stored runs show
def prune_expired_data(run: RunContext) -> None:
    """Delete the data that is past its retention period, unless the settings have an error."""
    if run.settings_problems:  # the invalid setting may be the one that was meant to keep these rows
        log.info("Nothing is pruned until the settings are corrected.")
        return
    retention.prune_expired_data(run.database, run.settings, run.now())
