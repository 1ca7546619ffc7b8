"""pyproject.toml declares what the product imports."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
PACKAGES = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def iter_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_every_imported_library_is_declared():
    project = PYPROJECT["project"]
    extras = [line for extra, lines in project["optional-dependencies"].items() if extra != "dev" for line in lines]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"] + extras}
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    modules = {name.split(".")[0] for path in paths for name in iter_imported_modules(path)}
    libraries = modules - sys.stdlib_module_names - set(PACKAGES)
    distributions_by_module = packages_distributions()

    assert "requests" in libraries
    assert {
        name for name in libraries if declared.isdisjoint(map(canonicalize_name, distributions_by_module[name]))
    } == set()
