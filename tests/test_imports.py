"""Imports run one way, and each part loads only what it may."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "rsisod"
# A part may import those on later lines, and none on its own line.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["__init__"],
    ["api", "plotting", "training"],
    ["evaluation", "interactive"],
    ["detector", "datasets"],
    ["fewshot"],
    ["pipeline"],
    ["output", "inference"],
    ["vector", "models"],
    ["scene"],
    ["channels", "output.staging"],
    ["options"],
    ["inputs"],
    ["paths"],
    ["errors", "progress", "lazy", "_version"],
]
FORBIDDEN = [
    ("inference", "vector"),
    ("vector", "models"),
    ("output", "models"),
    ("models", "scene"),
]
RANK = {part: rank for rank, parts in enumerate(LAYERS) for part in parts}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    """The package's modules that one names anywhere, also inside functions."""
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                names.add(inner if inner.removeprefix("rsisod.") in MODULES else node.module)
    ours = {name for name in names if name.partition(".")[0] == "rsisod"}
    return {name.partition(".")[2] or "__init__" for name in ours}


def part_of(module):
    return module if module in RANK else module.partition(".")[0]


def test_imports_run_from_the_command_down():
    pairs = {(m, other) for m in MODULES for other in imports_of(m) if part_of(m) != part_of(other)}
    assert ("detector", "pipeline.results") in pairs
    wrong = [
        (module, other)
        for module, other in pairs
        if RANK[part_of(module)] >= RANK[part_of(other)]
        or (part_of(module), part_of(other)) in FORBIDDEN
    ]
    assert wrong == []


def test_no_module_is_in_a_cycle():
    order = TopologicalSorter({module: imports_of(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


def test_vector_opens_no_file():
    for module in (name for name in MODULES if part_of(name) == "vector"):
        text = MODULES[module].read_text(encoding="utf-8")
        assert not [word for word in ("pathlib", "open(", "pyogrio", "tempfile") if word in text]


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("rsisod.cli", "numpy"),
        ("rsisod.interactive.engine", "torch scipy cv2 pydantic"),
        ("rsisod.api", "torch scipy cv2 pydantic geopandas onnx"),
        ("rsisod.fewshot.learning", "torch scipy cv2 pydantic"),
        pytest.param(
            "rsisod.training.task, rsisod.models.export, rsisod.inference.runtimes.torch_runtime",
            "rasterio shapely pyproj geopandas",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_what_is_not_needed_is_not_loaded(modules, absent):
    script = f"import sys, {modules}; print(*sys.modules.keys() & {set(absent.split())})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
