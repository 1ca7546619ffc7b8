"""The member models of `published`, by name. Each is imported on first use, because their libraries load slowly."""

import logging
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from airq_core.domain.variables import PUBLISHED
from airq_core.errors import PluginError, UsageError
from airq_core.models.plugins import find_plugins, load_plugin

if TYPE_CHECKING:
    from airq_core.models.contract import Model

log = logging.getLogger(__name__)

MEMBERS = {
    "persistence": "airq_core.models.persistence:Persistence",
    "poa-vmd-lstm": "airq_core.models.poa_vmd_lstm.model:PoaVmdLstm",
    "prophet-lstm": "airq_core.models.prophet_lstm.model:ProphetLstm",
    "ghmm": "airq_core.models.ghmm.model:Ghmm",
    "forest": "airq_core.models.forest:Forest",
    "ghmm-forest": "airq_core.models.ghmm_forest:GhmmForest",
    "regional": "airq_core.models.regional.model:Regional",
}
# The members that other installed packages declare. None can replace one of ours.
PLUGINS = find_plugins(reserved_names=[PUBLISHED, *MEMBERS])
MEMBERS |= PLUGINS


def model_class(name: str) -> "type[Model]":
    """Import and return the class of the model called `name`.

    Raises:
        UsageError: `name` is not in MEMBERS.
        PluginError: It is a plug-in that cannot be loaded.
    """
    if name == PUBLISHED:
        raise UsageError(
            f"{PUBLISHED!r} is the service's blend of the other models, and has no class. Run `airq forecast` or "
            f"`airq backtest` for it, or choose from {', '.join(MEMBERS)}."
        )
    if name not in MEMBERS:
        raise UsageError(f"There is no model named {name!r}. Choose from {', '.join(MEMBERS)}.")
    return load_plugin(name, PLUGINS[name]) if name in PLUGINS else resolve_name(MEMBERS[name])


def find_broken_plugins() -> dict[str, str]:
    """Load every plug-in, and return the error message of each that fails, by name."""
    errors = {}
    for name in PLUGINS:
        try:
            model_class(name)
        except PluginError as error:
            errors[name] = str(error)
    return errors


def list_loadable_members() -> list[str]:
    """Return the names in MEMBERS, without the plug-ins that fail to load, which are logged."""
    broken_plugins = find_broken_plugins()
    for message in broken_plugins.values():
        log.warning("%s", message)
    return [name for name in MEMBERS if name not in broken_plugins]
