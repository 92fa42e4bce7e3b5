"""Every interface takes the options that rsisod.options declares, and model files pass them too."""

import inspect
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import rsisod
from rsisod.cli import app
from rsisod.cli.parameters import with_options
from rsisod.errors import InputError, ModelError
from rsisod.models.metadata import ModelInfo
from rsisod.options import (
    DetectOptions,
    LayerOptions,
    Limits,
    ModelOptions,
    ReadOptions,
    VectorizeOptions,
    WindowOptions,
    option,
)


def defaults(*groups):
    return {each.name: each.default for group in groups for each in group.declared()}


@pytest.mark.parametrize(
    ("function", "groups", "own"),
    [
        (rsisod.detect, [ModelOptions, DetectOptions], "scene transform reporter"),
        (rsisod.vectorize, [VectorizeOptions], "saliency reporter"),
        (rsisod.Detector, [ModelOptions], ""),
        (rsisod.Detector.detect, [DetectOptions], "self scene transform reporter"),
        (
            rsisod.Detector.predict,
            [ReadOptions, WindowOptions],
            "self scene transform region reporter",
        ),
        (
            rsisod.outline,
            [LayerOptions, ReadOptions],
            "scene boxes model transform device reporter",
        ),
        (rsisod.plot, [ReadOptions], "objects scene ax legend scale_bar transform"),
    ],
)
def test_python_has_a_real_signature_with_every_option(function, groups, own):
    parameters = inspect.signature(function).parameters
    shared = {name: p.default for name, p in parameters.items() if name not in own.split()}
    assert shared == defaults(*groups)
    for declared in groups[0].declared():
        assert f"{declared.name}: {declared.help}" in function.__doc__


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("detect", [ModelOptions, DetectOptions]),
        ("vectorize", [VectorizeOptions]),
        ("outline", [LayerOptions, ReadOptions]),
        ("info", [ReadOptions]),
        ("train", [ReadOptions]),
    ],
)
def test_the_commands_have_every_option(name, groups):
    parameters = {p.name: p for p in typer.main.get_command(app).commands[name].params}
    for declared in (each for group in groups for each in group.declared()):
        assert declared.flag in parameters[declared.name].opts
        assert parameters[declared.name].help == declared.help


def test_a_declaration_alone_gives_a_command_a_checked_option():
    @dataclass(frozen=True, kw_only=True)
    class More(ReadOptions):
        sides: tuple[int, int] | None = option("A,B", "New.", limits=Limits(3), takes="3 or more")

    program = typer.Typer()

    @program.command()
    @with_options(More)
    def run(**values):
        print(More.pick(values).sides)

    assert CliRunner().invoke(program, ["--sides", "3, 4"]).output == "(3, 4)\n"
    refusal = CliRunner().invoke(program, ["--sides", "2,4"]).exception
    assert str(refusal) == "--sides takes 3 or more, not '2,4'"


def test_values_come_in_the_forms_that_people_have():
    options = DetectOptions(
        scales=np.array([2.0, 4]), classes="ship, tank", bands=range(1, 4), out="a.gpkg", crs=32631
    )
    assert (options.scales, options.classes) == ((2, 4), ("ship", "tank"))
    assert (options.bands, options.out, options.crs) == ((1, 2, 3), Path("a.gpkg"), "32631")


@pytest.mark.parametrize(
    "values",
    [
        {"scales": [1.5]},
        {"scales": []},
        {"scales": 2},
        {"threshold": "high"},
        {"classes": "ship,"},
        {"pixel_size": 0},
        {"value_range": (5, 5)},
        {"max_area": 1, "min_area": 2},
        {"out": 3},
        {"overwrite": "false"},
        {"aoi": object()},
    ],
)
def test_a_wrong_value_names_its_option(values):
    with pytest.raises(InputError, match="^--" + next(iter(values)).replace("_", "-")):
        DetectOptions(**values)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scales": [1_000_000_000]}, "--scales takes whole numbers from 1 to 32"),
        ({"window": 100_000}, "--window takes"),
        ({"overlap": 63}, "--overlap must be between 0 and 48"),
        ({"resolution": float("inf")}, "--resolution takes"),
        ({"channels": [{"min_score": 7}]}, "--min-score takes"),
        ({"channels": [{"threshold": None}]}, "NoneType"),
        ({"channels": [{"kind": "contact"}]}, "cannot have the channels"),
        ({"channels": [{"name": "a,b", "kind": "object"}]}, "channel name"),
        ({"input": {"layout": "HWC"}}, "input layout"),
        ({"reading": {"aoi": "secret.gpkg"}}, "reading"),
    ],
)
def test_a_model_file_passes_the_same_limits(change, cause):
    stored = json.loads(ModelInfo(window=64, overlap=16).to_metadata()["rsisod"])
    with pytest.raises(ModelError, match=f"m.onnx has damaged metadata .*{cause}"):
        ModelInfo.from_metadata({"rsisod": json.dumps(stored | change)}, "m.onnx")


@pytest.mark.parametrize("arguments", ["info {0} {0}", "vectorize a -o b {0}", "{0}"])
def test_a_usage_error_gives_no_secret_away(arguments):
    url = "https://me:hunter2@127.0.0.1/a.tif?sig=abcd"
    result = CliRunner().invoke(app, arguments.format(url).split())
    assert result.exit_code == 2
    assert "127.0.0.1/a.tif" in result.output
    assert "hunter2" not in result.output
    assert "abcd" not in result.output
