"""One name means one thing."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def type_names(path):
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign) and not isinstance(node.value, ast.Call):
            name = ast.unparse(node.target if isinstance(node, ast.AnnAssign) else node.targets[0])
            if name.lstrip("_")[:1].isupper() and not name.isupper():
                yield name


def test_no_type_is_defined_twice():
    paths = [
        path for package in ("driftgauge", "consumer", "sketches") for path in ROOT.glob(f"{package}/**/*.py")
    ]
    names = Counter(name.lstrip("_") for path in paths for name in type_names(path))
    assert len(names) > 200
    assert [name for name, count in names.items() if count > 1] == []
