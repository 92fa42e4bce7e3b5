import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit
from typer.testing import CliRunner

from rsisod.cli import app
from rsisod.datasets.catalog import find_pairs
from rsisod.errors import InputError
from rsisod.evaluation import evaluate
from rsisod.evaluation.methods import MapFolder, to_label_size
from rsisod.evaluation.report import plot_worst
from rsisod.evaluation.saliency_metrics import SaliencyMetrics
from rsisod.models.metadata import ModelInfo
from tests.datasets.folders import square, write_benchmark
from tests.datasets.rasters import Messages
from tests.onnx_models import red_model


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A data set, the red-channel model, and maps that are right but for image 0022."""
    monkeypatch.chdir(tmp_path)
    folder = write_benchmark(tmp_path / "data")
    red_model(tmp_path / "red.onnx", 96)
    shutil.copytree(folder / "test-labels", "maps")
    Image.fromarray(square(15)).save("maps/0022.png")
    return folder


def test_a_models_saved_maps_score_as_it_did(data, tmp_path):
    scores = evaluate(data, model="red.onnx", save_maps="saved", device="cpu")
    assert sorted(p.name for p in (tmp_path / "saved").iterdir()) == [
        f"{n:04}.png" for n in (21, 22, 23)
    ]
    np.testing.assert_array_equal(np.asarray(Image.open("saved/0022.png")) > 128, square(22))
    assert scores["max_f"] == pytest.approx(1)
    assert evaluate(data, maps="saved")["methods"] == [{**scores["methods"][0], "name": "saved"}]


def test_a_model_sees_pictures_at_the_size_that_it_was_trained_on(data, tmp_path):
    info = ModelInfo(window=96, overlap=8, provenance={"recipe": {"window": 32}})
    red_model(tmp_path / "wide.onnx", 96, info=info)
    red_model(tmp_path / "small.onnx", 32)
    wide, small, own = (
        evaluate(data, model=f"{name}.onnx", device="cpu")["mae"]
        for name in ("wide", "small", "red")
    )
    assert wide == small != own


def test_maps_are_resized_as_logits():
    probability = expit(np.array([[-6, 6]], np.float32))
    expected = np.rint(255 * expit([[-6, -3, 3, 6]]))
    np.testing.assert_array_equal(to_label_size(probability, (1, 4)), expected)


def test_maps_of_another_depth_or_size_score_the_same(data):
    grey = np.where(square(21), 200, 10).astype(np.uint8)
    grey[0] = 90
    Image.fromarray(grey).save("maps/0021.png")
    expected = evaluate(data, maps="maps")
    Image.fromarray(grey.astype(np.uint16) * 257).save("maps/0021.png")
    Image.fromarray(np.kron(square(23), np.ones((2, 2), bool))).save("maps/0023.png")
    assert evaluate(data, maps="maps") == expected


def test_the_report_sets_methods_side_by_side(data, tmp_path):
    name = "=1+$x|_y$"
    shutil.move("maps", name)
    result = evaluate(data, model="red.onnx", maps=[name], report="report")
    with (tmp_path / "report/table.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["name"] for row in rows] == ["red.onnx", f"'{name}"]
    assert [float(row["max_f"]) for row in rows] == pytest.approx([1, 2 / 3], abs=0.04)
    last_line = (tmp_path / "report/table.md").read_text().splitlines()[-1]
    assert last_line.startswith(rf"| =1+\$x\|\_y\$ | {result['methods'][1]['s_measure']:.4f} |")
    for picture in "precision-recall", "f-measure", "worst":
        assert np.asarray(Image.open(f"report/{picture}.png").convert("L")).std() > 10


def test_the_worst_case_comes_first(data):
    pairs, maps, metrics = find_pairs(data, None, "test"), MapFolder("maps"), SaliencyMetrics()
    for pair in pairs:
        metrics.update(*maps.saliency(pair))
    image, _, saliency = plot_worst([maps], pairs, [metrics]).axes[:3]
    assert image.get_title() == "0022"
    np.testing.assert_array_equal(saliency.images[0].get_array(), 255 * square(15))


def test_existing_files_stay_unless_overwritten_and_labels_always(data, tmp_path):
    before = (tmp_path / "maps/0022.png").read_bytes()
    with pytest.raises(InputError, match="exists: pass --overwrite"):
        evaluate(data, model="red.onnx", save_maps="maps")
    with pytest.raises(InputError, match="holds input files"):
        evaluate(data, model="red.onnx", save_maps=data / "test-labels", overwrite=True)
    image = data / "test-images/0023.png"
    whole = image.read_bytes()
    image.write_bytes(whole[:50])
    with pytest.raises(InputError, match=r"cannot read .*0023\.png"):
        evaluate("orssd", root=data, model="red.onnx", save_maps="maps", overwrite=True)
    assert (tmp_path / "maps/0022.png").read_bytes() == before
    image.write_bytes(whole)
    evaluate(data, model="red.onnx", save_maps="maps", overwrite=True)
    assert evaluate(data, maps="maps")["max_f"] == pytest.approx(1)


def test_the_command_prints_the_figures_at_the_top_level(data):
    arguments = ["evaluate", "--dataset", "eorssd", "--root", "data", "--maps", "maps"]
    lines = CliRunner().invoke(app, [*arguments, "--json"]).stdout.splitlines()
    assert "has 3 test images, not 600" in json.loads(lines[0])["text"]
    assert json.loads(lines[-1]) == {"event": "result", **evaluate(data, maps="maps")}
    assert f"{128 / 768 / 3:.4f}  MAE" in CliRunner().invoke(app, arguments).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give --dataset"),
        ("--dataset data --maps maps --split val", "lacks 2 of 2 maps"),
        ("--dataset data --maps absent", "is not a folder"),
        ("--dataset data --maps maps --save-maps out", "exactly one --model"),
        ("--dataset data --maps maps --report red.onnx", "cannot write to red.onnx"),
        ("--dataset data --maps maps --report data/test-images", "holds input files"),
        ("--dataset data --model alnet-r", "no trained weights"),
        ("--objects found.gpkg", "needs both"),
        ("--dataset data --aoi aoi.gpkg", "leave out"),
    ],
)
def test_wrong_options_exit_with_2(data, arguments, message):
    result = CliRunner().invoke(app, ["evaluate", *arguments.split()])
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "evaluate --maps maps --dataset",
        "evaluate --maps maps --dataset orssd --root",
        "evaluate --dataset data --maps",
        "train --dataset data --config",
        "train --images data/test-images --config tiny.yaml --labels",
    ],
)
def test_a_url_in_place_of_a_path_is_refused_and_not_shown(data, tmp_path, arguments):
    (tmp_path / "tiny.yaml").write_text("pretrained: false\nnetwork: {backbone: test_resnet}")
    result = CliRunner().invoke(app, [*arguments.split(), "http://me:secret@127.0.0.1/a.tif"])
    assert (result.exit_code, "cannot be a URL" in result.stderr) == (2, True)
    assert "secret" not in result.output


def test_a_copy_of_another_size_is_named_in_every_split(data, real_datasets):
    messages = Messages()
    for split in "train", "val", "test":
        find_pairs("eorssd", real_datasets, split, messages)
    assert messages == []
    find_pairs("eorssd", real_datasets / "EORSSD", "val", messages)
    find_pairs("eorssd", data, "val", messages)
    assert [text.partition(":")[0] for text in messages] == [
        "this copy of EORSSD has 2 val images, not 140"
    ]
