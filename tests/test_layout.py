"""Imports point down the list of floors only."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skipqn

FLOORS = ["_arrays", "_model", "_inference", "_training", "_tables", "_estimators", "_jobs"]


def imports(source, package):
    """Yield the full name of everything that the source imports, relatively or not."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def breaches(source, floor, *subfolders):
    allowed = FLOORS[: FLOORS.index(floor) + 1]
    for name in imports(source, ".".join(["skipqn", floor, *subfolders])):
        top, _, rest = name.partition(".")
        points_up = top == "skipqn" and rest.split(".")[0] not in allowed
        # Tables may use scikit-learn's array helpers, but not its estimator protocol.
        may_use_sklearn = floor in FLOORS[-2:] or (floor == "_tables" and "utils" in rest)
        if points_up or (top == "sklearn" and not may_use_sklearn):
            yield name


@pytest.mark.parametrize("floor", FLOORS)
def test_a_floor_imports_nothing_above_it(floor):
    root = Path(skipqn.__file__).parent
    for path in (root / floor).rglob("*.py"):
        folders = path.relative_to(root).parent.parts
        assert not list(breaches(path.read_text(encoding="utf-8"), *folders)), path


@pytest.mark.parametrize(
    "line",
    [
        "from .._training.loop import train",
        "from .. import _training",
        "from skipqn._tables import encoder",
        "import skipqn._estimators.base",
        "from skipqn import IPQNRBM",
        "import sklearn",
    ],
)
def test_every_form_of_upward_import_is_caught(line):
    assert list(breaches(line, "_model"))
