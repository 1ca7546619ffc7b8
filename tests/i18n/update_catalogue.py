"""`make phrases`: update zh.po with the page text in the source, in sorted order."""

from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po
from fastapi import FastAPI

from airq_app.web.app import API_MODULES
from airq_core.i18n.catalogue import CATALOGUE_DIRECTORY

ROOT = Path(__file__).parents[2]
CHINESE_CATALOGUE_PATH = CATALOGUE_DIRECTORY / "zh.po"
PACKAGES = ("airq_core", "tasks", "flows", "deployments", "airq_app")
EXTRACTORS = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]
OPTIONS = {"**.html": {"silent": "false"}}
KEYWORDS = dict.fromkeys(["_", "self"])  # a translator calls itself `self`


def extract_source_phrases() -> set[str]:
    """Return the English text of every translator call in the code and templates, and of the API reference."""
    application = FastAPI()
    for module in API_MODULES:
        application.include_router(module.router)
    return set(iterate_api_descriptions(application.openapi())) | {
        phrase
        for package in PACKAGES
        for _, _, phrase, *_ in extract_from_dir(ROOT / package, EXTRACTORS, OPTIONS, KEYWORDS)
    }


def iterate_api_descriptions(node):
    """Yield every description within `node`, which is a part of an OpenAPI document, except those of whole models."""
    if isinstance(node, dict):
        if isinstance(node.get("description"), str) and "properties" not in node:
            yield node["description"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from iterate_api_descriptions(child)


def read_catalogue() -> Catalog:
    with CHINESE_CATALOGUE_PATH.open("rb") as file:
        return read_po(file, abort_invalid=True)


def update_catalogue() -> None:
    """Rewrite the catalogue with exactly the phrases in the source, and print those that lack a translation."""
    template = Catalog()
    for phrase in sorted(extract_source_phrases()):
        template.add(phrase)
    catalogue = read_catalogue()
    catalogue.update(template, no_fuzzy_matching=True, update_creation_date=False)
    for entry in catalogue:
        entry.flags.clear()  # Babel takes "80% range" for a printf format
        if not entry.string:
            print(f"To translate in {CHINESE_CATALOGUE_PATH.relative_to(ROOT)}: {entry.id!r}")
    with CHINESE_CATALOGUE_PATH.open("wb") as file:
        write_po(file, catalogue, width=0, ignore_obsolete=True)


if __name__ == "__main__":
    update_catalogue()
