"""Read the two catalogues: message templates by ID, and gettext translations of page text."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

Language = Literal["zh", "en"]
LANGUAGES = get_args(Language)
CATALOGUE_DIRECTORY = Path(__file__).parent


@cache
def load_message_templates() -> dict[str, dict[Language, str]]:
    """Return the `str.format` templates of `messages.toml`, by message ID and language."""
    groups = tomllib.loads((CATALOGUE_DIRECTORY / "messages.toml").read_text("utf-8"))
    return {f"{group}.{name}": templates for group, entries in groups.items() for name, templates in entries.items()}


@cache
def load_translations(language: Language) -> dict[Any, Any]:
    """Return the translation of each English page text, from `<language>.po`. The result for "en" is empty."""
    if language == "en":
        return {}
    from babel.messages.pofile import read_po  # imported late, so that English-only commands start faster

    with (CATALOGUE_DIRECTORY / f"{language}.po").open("rb") as file:
        return {entry.id: entry.string for entry in read_po(file) if entry.id}
