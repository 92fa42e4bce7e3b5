"""`outline`, with a model whose right answers are known."""

import json
from functools import partial

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

import rsisod
from rsisod.cli import app
from rsisod.interactive.outliner import SYMMETRIC_CLASSES
from tests.interactive.scenes import (
    CRS,
    SHAPES,
    TRANSFORM,
    iou,
    on_map,
    pixels_of,
    rough_box,
    write_scene,
)

BLOCK, ELL = SHAPES["block"], SHAPES["ell"]
OFF, IN_NODATA = shapely.box(700, 0, 750, 50), shapely.box(530, 20, 570, 60)


@pytest.fixture(scope="session")
def outline(scene, red_outliner):
    def call(boxes, scene=scene, **options):
        return rsisod.outline(scene, boxes, model=red_outliner, **options)

    return call


def layer_of(*shapes, **columns):
    return GeoDataFrame(columns, geometry=[s and on_map(s) for s in shapes], crs=CRS)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("prompt", [rough_box, shapely.point_on_surface])
def test_a_box_or_a_point_gives_the_object(outline, name, prompt):
    (found,) = outline(on_map(prompt(SHAPES[name]))).itertuples()
    assert iou(found.geometry, on_map(SHAPES[name])) > 0.94
    assert found.area_m2 == pytest.approx(SHAPES[name].area / 4, rel=0.06)
    assert found.truncated == (name in ("cut", "half"))
    assert found.score > 0.8


def test_the_columns_are_those_of_detect(outline, scene, red):
    found = outline(on_map(rough_box(BLOCK)))
    assert list(found.columns) == list(rsisod.detect(scene, model=red).columns)
    assert (found["class"][0], found["scene"][0], found.crs) == ("other", "scene.tif", CRS)
    assert [*found.loc[0, ["length_m", "width_m", "bearing"]]] == pytest.approx(
        [30, 15, 90], abs=0.5
    )


@given(st.floats(0, 180), st.integers(20, 500), st.floats(0.25, 1))
def test_a_turned_box_of_any_size_gives_the_object(outline, angle, length, thinness):
    shape = shapely.box(0, 0, length, length * thinness)
    shape = shapely.affinity.translate(shape, 400 - length / 2, 400 - length * thinness / 2)
    box, shape = (shapely.affinity.rotate(each, angle) for each in (rough_box(shape), shape))
    found = outline(box, pixels_of([shape], (800, 800)))
    assert iou(found.geometry[0], shape) > 0.97 - 1.5 / (length * thinness)


@pytest.mark.parametrize("overviews", [[], [2, 4, 8]])
@pytest.mark.parametrize("prompt", [rough_box, shapely.centroid])
def test_a_large_object_is_found_with_or_without_overviews(outline, tmp_path, overviews, prompt):
    lake = shapely.Point(1100, 1000).buffer(700)
    scene = write_scene(tmp_path / "lake.tif", [lake], (2100, 1900))
    with rasterio.open(scene, "r+") as file:
        file.build_overviews(overviews)
    assert iou(outline(on_map(prompt(lake)), scene).geometry[0], on_map(lake)) > 0.98


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (CRS, TRANSFORM @ Affine.scale(1, -1)),
        (CRS, TRANSFORM @ Affine.rotation(30)),
        ("EPSG:4326", Affine(1e-5, 0, 15, 0, -1e-5, 60)),
        ("EPSG:4326", Affine(1e-5, 0, 179.9993, 0, -1e-5, -17)),
    ],
)
def test_boxes_in_another_crs_land_on_any_grid(outline, tmp_path, crs, transform):
    scene = write_scene(tmp_path / "scene.tif", [BLOCK], crs=crs, transform=transform)
    boxes = geopandas.GeoSeries([on_map(rough_box(BLOCK), transform)], crs=crs).to_crs(3832)
    assert iou(outline(boxes, scene).geometry[0], on_map(BLOCK, transform)) > 0.96


def test_a_plain_picture_is_outlined_in_pixels(outline, tmp_path):
    Image.fromarray(pixels_of([BLOCK]).transpose(1, 2, 0)).save(picture := tmp_path / "plain.png")
    found = outline([rough_box(BLOCK).bounds], picture)
    assert found["area_px"][0] == pytest.approx(1800, rel=0.02)
    assert np.isnan(found["area_m2"][0])
    with pytest.raises(rsisod.InputError, match="give it one with --crs"):
        outline(layer_of(BLOCK).to_crs(4326), picture)


def test_attributes_order_and_index_are_kept(outline):
    boxes = layer_of(ELL, BLOCK, Class=["roof", None], score=[0.4, 0.7], area_m2=["big", "small"])
    boxes = boxes.assign(seen=pd.to_datetime(["2020-01-02", None])).set_axis(["b", "a"])
    found = outline(boxes)
    assert found.index.tolist() == ["b", "a"]
    assert found["area_m2"].tolist() == pytest.approx([1200, 450], rel=0.03)
    for new, old in {
        "class": "Class",
        "score": "score",
        "area_m2_1": "area_m2",
        "seen": "seen",
    }.items():
        pd.testing.assert_series_equal(found[new], boxes[old], check_names=False)


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".parquet", ".fgb", ".shp"])
def test_every_format_keeps_the_attributes(outline, tmp_path, suffix):
    columns = {
        'a "b", c': ["x'); DROP", None],
        "position": pd.array([2**40 + 1, None], "Int64"),
        "checked": pd.array([None, True], "boolean"),
        "fid": [7, 7],
        "class": [3, 4],
        "seen": pd.to_datetime(["2020-01-02", None]),
    }
    outline(layer_of(ELL, BLOCK, **columns), out=(out := tmp_path / f"out{suffix}"))
    read = geopandas.read_parquet if suffix == ".parquet" else partial(geopandas.read_file, layer=0)
    rows = read(out).sort_values("area_m2", ascending=False)
    rows = rows.astype(object).where(rows.notna(), None)
    assert rows.iloc[:, -6].tolist() == ["x'); DROP", None]
    assert rows["position"].tolist() == [2**40 + 1, None]
    assert rows["checked"].tolist() == [None, True]
    assert (rows["fid_1"].tolist(), rows["class"].tolist()) == ([7, 7], ["3", "4"])
    assert pd.Timestamp(rows["seen"].iloc[0]) == pd.Timestamp("2020-01-02")


def test_unusable_features_are_left_out_by_name(outline):
    boxes = layer_of(OFF, BLOCK, IN_NODATA, shapely.box(50, 60, 52, 70), None, shapely.Point(-5, 5))
    with pytest.warns(UserWarning, match="left out") as caught:
        found = outline(boxes)
    assert (found.index.tolist(), sorted(found.attrs["left_out"])) == ([1], [0, 2, 3, 4, 5])
    assert [str(warning.message).partition(": ")[2][:52] for warning in caught] == [
        "each of feature 0 and 1 more lies outside the scene",
        "feature 2 lies where the scene has no data",
        "feature 3 covers under 3 pixels of the scene across:",
        "feature 4 has no geometry",
    ]


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (OFF, "outside the scene: check its place and its CRS"),
        (shapely.box(600, 0, 650, 50), "outside the scene"),
        (IN_NODATA.centroid, "has no data"),
        (shapely.MultiPolygon([BLOCK, shapely.box(280, 260, 300, 280)]), "parts that lie apart"),
        (shapely.MultiPoint([(50, 60), (200, 250)]), "parts that lie apart"),
        (shapely.Point(200, 250), "nothing that stands out"),
        (shapely.box(180, 230, 220, 270), "nothing that stands out"),
    ],
)
def test_a_layer_with_no_usable_feature_is_refused(outline, tmp_path, shape, cause):
    with pytest.raises(rsisod.InputError, match=f"nothing in boxes= can be outlined.*{cause}"):
        outline(layer_of(shape), out=tmp_path / "out.gpkg")
    assert list(tmp_path.iterdir()) == []


def test_an_empty_layer_gives_an_empty_one(outline, tmp_path):
    found = outline(layer_of(BLOCK, name=["a"])[:0], out=tmp_path / "out.gpkg")
    assert (len(found), "name" in found) == (0, True)
    assert "name" in geopandas.read_file(tmp_path / "out.gpkg", layer="objects")


def test_the_aoi_chooses_among_the_boxes(outline):
    with pytest.warns(UserWarning, match="feature 1 lies outside the area of interest"):
        found = outline(layer_of(BLOCK, ELL), aoi=on_map(shapely.box(0, 0, 80, 200)))
    assert found["area_m2"].tolist() == pytest.approx([450], rel=0.03)


def test_each_kind_of_model_is_refused_for_the_other_job(scene, red, red_outliner):
    with pytest.raises(rsisod.InputError, match="cannot outline a box: use alnet-outline"):
        rsisod.outline(scene, on_map(BLOCK), model=red)
    with pytest.raises(rsisod.InputError, match="rsisod outline"):
        rsisod.detect(scene, model=red_outliner)


def test_the_same_classes_are_symmetric_as_in_detection():
    with rsisod.Detector() as detector:
        assert tuple(c.name for c in detector.info.channels if c.symmetric) == SYMMETRIC_CLASSES


def test_the_command_writes_beside_its_boxes_and_never_over_them(scene, red_outliner, tmp_path):
    file = tmp_path / "work.gpkg"
    layer_of(BLOCK, OFF, ELL, **{"class": ["ship", "ship", None]}).to_file(file, layer="boxes")
    arguments = ["outline", scene, "--boxes", f"{file}|layername=boxes", "--model", red_outliner]

    def run(*more):
        return CliRunner().invoke(app, list(map(str, [*arguments, "--out", file, *more])))

    *news, result = map(json.loads, run("--json").stdout.splitlines())
    assert (result["count"], result["classes"]) == (2, {"other": 1, "ship": 1})
    assert news[-1]["text"].endswith("feature 2 lies outside the scene")
    assert run("--overwrite").exit_code == 0
    assert run("--layer", "Boxes", "--overwrite").exit_code == 2
    assert len(geopandas.read_file(file, layer="boxes")) == 3
    assert geopandas.read_file(file, layer="objects")["class"].isna().tolist() == [False, True]
