"""Translate page text and render messages, once the reader's language is known."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from airq_core.i18n.catalogue import Language, load_translations
from airq_core.i18n.messages import LIST_SEPARATORS, SENTENCE_SEPARATORS, render_message


@dataclass(frozen=True)
class Translator:
    """The text functions of one language. Name an instance `_`, which is how `make phrases` finds the page text."""

    language: Language

    def __call__(self, english: str, /, **values: Any) -> str:
        """Translate the template `english`, and substitute `values`."""
        return self.translate(english).format(**values)

    def translate(self, english: str) -> str:
        """Return the .po file's translation of `english`, or `english` itself if there is none."""
        return load_translations(self.language).get(english) or english

    def render(self, text: str | list[str]) -> str:
        """Return a `Message` in this language. Plain text is returned unchanged, and a list is joined with commas."""
        return render_message(text, self.language)

    def format_date(self, day: datetime) -> str:
        """Format the day and month, such as "3 Feb"."""
        return self("{date.day} {date:%b}", date=day)

    def join_list(self, names: Iterable[str]) -> str:
        """Join `names` with this language's comma."""
        return LIST_SEPARATORS[self.language].join(names)

    def join_sentences(self, *sentences: str) -> str:
        """Join the non-empty, already translated `sentences` with this language's spacing."""
        return SENTENCE_SEPARATORS[self.language].join(filter(None, sentences))
