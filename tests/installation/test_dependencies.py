"""What the source imports is declared, so that no install depends on what another package happens to bring."""

import ast
import sys
from importlib.metadata import packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from installation.declarations import ROOT, declared, source_folders
from tiebreak.cli import PACKAGES
from tiebreak.extras import DATASETS, IMAGES, TORCH

EXTRAS = {"torch": TORCH, "images": IMAGES, "datasets": DATASETS}
# Only a type checker imports `_typeshed`.
ALWAYS_THERE = {*sys.stdlib_module_names, "_typeshed", *PACKAGES}


def imported_modules(path):
    """At any depth, and by name through `import_module`."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        match node:
            case ast.Import(names=names):
                yield from (one.name for one in names)
            case ast.ImportFrom(module=str(name), level=0):
                yield name
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name))],
            ):
                yield name


def declared_names():
    """With what their extras ask for by name, such as psycopg's pool."""
    for one in declared("requirements.txt", *(f"requirements-{name}.txt" for name in EXTRAS)):
        yield one.name
        for extra in one.extras:
            needs = map(Requirement, requires(one.name))
            yield from (need.name for need in needs if f'extra == "{extra}"' in str(need.marker))


def test_every_imported_package_is_declared():
    names, providers, undeclared = set(map(canonicalize_name, declared_names())), packages_distributions(), {}
    for path in (path for folder in source_folders() for path in (ROOT / folder).rglob("*.py")):
        for module in {name.partition(".")[0] for name in imported_modules(path)} - ALWAYS_THERE:
            # One that is not installed here, such as Windows' web server, goes by its own name.
            if not names & {canonicalize_name(one) for one in providers.get(module, [module])}:
                undeclared[module] = str(path.relative_to(ROOT))
    assert undeclared == {}


def test_the_command_in_an_error_installs_all_of_its_extra():
    for name, extra in EXTRAS.items():
        assert declared(f"requirements-{name}.txt") == [Requirement(extra.module + extra.versions)]


def test_every_dependency_has_both_bounds():
    everything = declared(*(path.name for path in ROOT.glob("requirements*.txt")))
    assert [str(one) for one in everything if not {">=", "<"} <= {part.operator for part in one.specifier}] == []
