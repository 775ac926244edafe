"""Imports point down the list of layers only."""

import ast
from pathlib import Path

import pytest

import skipqn

LAYERS = ["_arrays", "_model", "_inference", "_training", "_estimators"]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_nothing_above_it(layer):
    forbidden = {*LAYERS[LAYERS.index(layer) + 1 :], "sklearn"}
    for path in (Path(skipqn.__file__).parent / layer).glob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        imported = {node.module.split(".")[0] for node in nodes if getattr(node, "module", None)}
        assert not imported & forbidden, path
