"""Every number that the tracker assumes stands in one of its two tables."""

import ast
import re
from pathlib import Path

import pytest

from sigmatrack_server.tracking import constants, limits

OF_FORMULAS = (0, 1, 2, 3, 6)
TABLES = [Path(constants.__file__), Path(limits.__file__)]
OTHERS = {path: path.read_text() for path in TABLES[0].parent.rglob("*.py") if path not in TABLES}


def test_other_files_hold_only_the_small_whole_numbers_of_formulas_and_indices():
    found = [
        f"{path.name}:{node.lineno}: {node.value}"
        for path, text in OTHERS.items()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)) and node.value not in OF_FORMULAS
    ]
    assert found == []


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.name)
def test_each_constant_is_explained_and_used(table):
    lines, code = re.findall(r"^ *(\w+)(?:: float)? = (.*)", table.read_text(), re.M), "".join(OTHERS.values())
    assert 30 < len(lines) < 56
    assert [name for name, rest in lines if "  # " not in rest or not re.search(rf"\b{name}\b", code)] == []
