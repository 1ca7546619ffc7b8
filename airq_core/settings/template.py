"""Generate the commented `airq.toml` that `airq init` writes, from the descriptions of the settings' fields."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from airq_core.settings.root import Settings


def render_settings_template(cities: Sequence[str]) -> str:
    """Return a settings file that sets only `cities`. Defaults are commented out, so later releases can change them."""
    heading = "# Settings of airq-forecast. To change one, remove the # that touches its name.\n"
    text = "\n".join([heading, *_iter_table_lines(Settings, "", is_example=False), ""])
    return text.replace("#cities = []", f"cities = {_format_toml_value(list(cities))}", 1)


def _iter_table_lines(section: type[BaseModel], prefix: str, *, is_example: bool) -> Iterator[str]:
    """Yield the commented keys of `section`, then its subtables, whose names start with `prefix`.

    An example table, such as a rule or a channel, shows any subtables inline.
    """
    subtables = []
    for name, field in section.model_fields.items():
        subsection = _find_section_class(field.annotation)
        if subsection and not is_example:
            subtables.append((prefix + name, field, subsection))
        else:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            yield f"# {field.description}"
            yield f"#{name} = {_format_toml_value(to_jsonable_python(default))}"
    for name, field, subsection in subtables:
        example_heading = _format_example_heading(name, field.annotation)
        yield ""
        if example_heading:
            yield f"# {field.description}"
        yield example_heading or f"[{name}]"
        yield from _iter_table_lines(subsection, f"{name}.", is_example=example_heading is not None)


def _find_section_class(annotation: Any) -> type[BaseModel] | None:
    """Return the pydantic model that the type `annotation` is or directly contains, if any."""
    for candidate in (annotation, *get_args(annotation)):
        if not get_args(candidate) and isinstance(candidate, type) and issubclass(candidate, BaseModel):
            return candidate
    return None


def _format_example_heading(name: str, annotation: Any) -> str | None:
    """Return a commented-out heading for one item of a list or dictionary of tables, or None for a single table."""
    if get_origin(annotation) is list:
        return f"#[[{name}]]"
    if get_origin(annotation) is dict:
        example_key = "site-A" if name == "places" else "duty"
        return f"#[{name}.{example_key}]"
    return None


def _format_toml_value(value: Any) -> str:
    """Format JSON-compatible `value` as inline TOML. None, which TOML lacks, becomes `...`."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_format_toml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_toml_value, value)) + "]"
    return "..." if value is None else json.dumps(value, ensure_ascii=False)
