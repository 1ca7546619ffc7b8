"""Find and load the members that other installed packages declare as entry points."""

import logging
from collections.abc import Collection
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from airq_core.errors import PluginError
from airq_core.i18n.messages import Message

if TYPE_CHECKING:
    from airq_core.models.contract import Model

log = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "airq.models"
REQUIRED_ATTRIBUTES = ("name", "variables", "leads", "is_shared", "requirements")


def find_plugins(reserved_names: Collection[str]) -> dict[str, str]:
    """Return each entry point's `module:Class` target by name, importing none. `reserved_names` are ignored."""
    targets = {}
    for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry_point: entry_point.name):
        if entry_point.name in reserved_names:
            log.warning("The plug-in %s is ignored: the name %r is taken.", entry_point.value, entry_point.name)
        else:
            targets[entry_point.name] = entry_point.value
    return targets


def load_plugin(name: str, target: str) -> "type[Model]":
    """Import the class `target`. Raise PluginError unless it is a complete subclass of `Model` called `name`."""
    try:
        plugin_class = resolve_name(target)
        _validate_plugin_class(name, plugin_class)
    except Exception as error:  # another package's import can fail in any way
        cause = f"{type(error).__name__}: {error}"
        raise PluginError(Message("model.plugin_failed", name=name, target=target, error=cause)) from error
    return plugin_class


def _validate_plugin_class(name: str, plugin_class: object) -> None:
    """Raise TypeError unless `plugin_class` is a complete subclass of `Model` whose `name` is `name`."""
    from airq_core.models.contract import Model

    if not isinstance(plugin_class, type) or not issubclass(plugin_class, Model):
        raise TypeError("it is not a subclass of airq_core.models.contract.Model")
    missing_names = [attribute for attribute in REQUIRED_ATTRIBUTES if not hasattr(plugin_class, attribute)]
    missing_names += sorted(plugin_class.__abstractmethods__)
    if missing_names:
        raise TypeError(f"it does not define {', '.join(missing_names)}")
    if plugin_class.name != name:
        raise TypeError(f"its `name` is {plugin_class.name!r}, and must equal that of the entry point")
