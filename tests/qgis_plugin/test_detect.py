import os

import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import rasterio.vrt
from onnx import helper
from PIL import Image
from shapely import Polygon, box

from rsisod.models.metadata import Channel, ModelInfo
from rsisod.output.style import COLOURS
from tests.onnx_models import red_model, save_model
from tests.qgis_plugin.scenes import (
    AWKWARD,
    BLUE,
    BRIGHT,
    BY_SCORE,
    CRS,
    DIM,
    ENGINE,
    LEFT,
    TOP,
    command_line,
    extent_of,
    found,
    outlines,
    read_objects,
    write_scene,
)

pytestmark = pytest.mark.slow  # QGIS takes that long to start.


def test_temporary_outputs_load_styled_after_real_progress(qgis, job):
    outcome = qgis.run("rsisod:detect", {**job, "SALIENCY": "TEMPORARY_OUTPUT"})
    assert found(outcome) == outlines([BRIGHT, DIM])
    assert outcome["results"]["COUNT"] == outcome["loaded"]["vector"]["count"] == 2
    assert outcome["loaded"]["vector"]["by"] == BY_SCORE
    assert outcome["loaded"]["raster"]["renderer"] == "singlebandpseudocolor"
    names = [outcome["loaded"][kind]["name"] for kind in ("vector", "raster")]
    assert names == [f"{AWKWARD} objects", f"{AWKWARD} saliency"]
    assert outcome["progress"][-1] == 100
    with rasterio.open(outcome["results"]["SALIENCY"]) as saliency:
        assert saliency.read(1)[30, 30] == pytest.approx(250 / 255)


@pytest.mark.parametrize("setting", [{"THRESHOLD": 0.8}, {"MIN_AREA": 1000, "WINDOW": 64}])
def test_settings_reach_the_engine_and_any_format_is_styled(qgis, job, folder, setting):
    outcome = qgis.run("rsisod:detect", {**job, **setting, "OUTPUT": folder / "-é 'x'.fgb"})
    assert found(outcome) == outlines([BRIGHT])
    assert outcome["loaded"]["vector"]["by"] == BY_SCORE


@pytest.fixture
def with_classes(job, folder):
    """Parameters of Detect that find red rectangles as ships, and the blue one as a tank."""
    info = ModelInfo(
        window=64, overlap=16, channels=(Channel("ship", "object"), Channel("tank", "object"))
    )
    nodes = [helper.make_node("Gather", ["image", "bands"], ["saliency"], axis=1)]
    shapes = {"shape": ["batch", 3, 64, 64], "out_shape": ["batch", 2, 64, 64]}
    model = save_model(folder / "two.onnx", nodes, {"bands": np.array([0, 2])}, info=info, **shapes)
    return {**job, "MODEL": model}


@pytest.mark.parametrize("name", ["objects.gpkg", "objects.fgb"])
def test_classes_open_in_the_engines_colours_and_are_counted(qgis, with_classes, folder, name):
    outcome = qgis.run("rsisod:detect", {**with_classes, "OUTPUT": folder / name})
    assert "Objects found: 3 (2 ship, 1 tank)" in outcome["log"]
    layer = outcome["loaded"]["vector"]
    assert (layer["by"], set(layer["colours"])) == ("class", {"ship", "tank", ""})
    assert tuple(bytes.fromhex(layer["colours"]["tank"][1:])) == COLOURS["tank"]


def test_classes_and_a_maximum_area_reach_detect_and_vectorize(qgis, with_classes):
    limits = {"CLASSES": "ship", "MAX_AREA": 1500}
    assert found(qgis.run("rsisod:detect", {**with_classes, **limits})) == outlines([DIM])
    saved = qgis.run("rsisod:detect", {**with_classes, "SALIENCY": "TEMPORARY_OUTPUT"})
    again = {"INPUT": saved["results"]["SALIENCY"], "OUTPUT": "TEMPORARY_OUTPUT", "MAX_AREA": 1500}
    outcome = qgis.run("rsisod:vectorize", {**again, "CLASSES": ["ship", "tank"]})
    assert found(outcome) == outlines([DIM, BLUE])
    assert outcome["loaded"]["vector"]["by"] == "class"


def test_ticked_classes_and_the_sensitivity_reach_the_engine(qgis, with_classes, job, folder):
    assert found(qgis.run("rsisod:detect", {**with_classes, "FIND": ["tank"]})) == outlines([BLUE])
    info = ModelInfo(window=64, overlap=16, channels=(Channel(min_score=0.8),))
    job["MODEL"] = red_model(folder / "sure.onnx", info=info)
    assert "Weaker candidates left out: 1." in qgis.run("rsisod:detect", job)["log"]
    outcome = qgis.run(
        "rsisod:detect", {**job, "SENSITIVITY": "high", "SALIENCY": "TEMPORARY_OUTPUT"}
    )
    assert found(outcome) == outlines([BRIGHT, DIM])
    again = {"INPUT": outcome["results"]["SALIENCY"], "OUTPUT": "TEMPORARY_OUTPUT"}
    assert found(qgis.run("rsisod:vectorize", again)) == outlines([BRIGHT, DIM])
    assert found(qgis.run("rsisod:vectorize", {**again, "SENSITIVITY": "normal"})) == outlines(
        [BRIGHT]
    )


def test_the_threshold_is_the_models_unless_it_is_set(qgis, job, folder):
    info = ModelInfo(window=64, overlap=16, channels=(Channel(threshold=0.8),))
    job["MODEL"] = red_model(folder / "strict.onnx", info=info)
    assert found(qgis.run("rsisod:detect", job)) == outlines([BRIGHT])
    assert found(qgis.run("rsisod:detect", {**job, "THRESHOLD": 0.5})) == outlines([BRIGHT, DIM])


def test_wrong_python_and_proj_variables_do_not_reach_the_engine(qgis, job, tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('the numpy of QGIS')")
    (tmp_path / "proj.db").write_text("another version's database")
    wrong = dict.fromkeys(("PYTHONHOME", "PYTHONPATH", "PROJ_DATA", "PROJ_LIB"), tmp_path)
    qgis.reset(RSISOD_EXECUTABLE=ENGINE, **wrong)
    layer = qgis.add_raster(job["INPUT"], AWKWARD)
    outcome = qgis.run("rsisod:detect", {**job, "INPUT": layer})
    assert found(outcome) == outlines([BRIGHT, DIM])
    assert read_objects(outcome["results"]["OUTPUT"]).crs == CRS


def test_extent_in_another_crs_limits_the_search(qgis, job):
    [around] = geopandas.GeoSeries([DIM.buffer(10)], crs=CRS).to_crs(4326)
    outcome = qgis.run("rsisod:detect", {**job, "EXTENT": extent_of(around, "EPSG:4326")})
    assert found(outcome) == outlines([DIM])


def test_only_the_selected_features_of_a_memory_layer_are_searched(qgis, job):
    areas = geopandas.GeoSeries([DIM.buffer(10), BRIGHT.buffer(10)], crs=CRS).to_crs(3857)
    layer = qgis.add_memory_layer(list(areas.to_wkt()), "EPSG:3857", selected=[1])
    outcome = qgis.run("rsisod:detect", {**job, "AOI": layer}, selected_only=["AOI"])
    assert found(outcome) == outlines([BRIGHT])


def test_extent_and_a_self_crossing_area_are_intersected(qgis, job):
    corners = [(0, 0), (0, -200), (300, 0), (300, -200)]
    bow_tie = Polygon([(LEFT + x, TOP + y) for x, y in corners])
    layer = qgis.add_memory_layer([bow_tie.wkt], CRS)
    window = box(LEFT, TOP - 200, LEFT + 30, TOP - 30)
    outcome = qgis.run("rsisod:detect", {**job, "AOI": layer, "EXTENT": extent_of(window)})
    assert found(outcome) == outlines([BRIGHT & window])


@pytest.mark.parametrize(
    ("kind", "wkt", "selected_only", "cause"),
    [
        ("Polygon", BRIGHT.wkt, ["AOI"], "has no polygons, or none is selected."),
        ("LineString", "LINESTRING (0 0, 1 1)", [], "has points or lines: give polygons."),
    ],
)
def test_unusable_area_is_refused_and_never_means_everywhere(
    qgis, job, kind, wkt, selected_only, cause
):
    layer = qgis.add_memory_layer([wkt], CRS, kind)
    outcome = qgis.run("rsisod:detect", {**job, "AOI": layer}, selected_only)
    assert outcome["errors"] == [f"drawn 'é' {cause}"]


def test_a_cut_shapefile_is_refused(qgis, job, folder):
    geopandas.GeoSeries([BRIGHT, DIM], crs=CRS).to_file(path := folder / "cut.shp")
    path.write_bytes(path.read_bytes()[:-50])
    [error] = qgis.run("rsisod:detect", {**job, "AOI": path})["errors"]
    assert "no usable geometry for 1 of its features, first for feature 1" in error


@pytest.mark.parametrize(("name", "assigned"), [("a.png", None), ("a.jpg", "EPSG:4326")])
def test_results_lie_on_a_plain_picture_and_an_area_drawn_there_works(
    qgis, job, folder, name, assigned
):
    pixels = np.full((200, 300), 40, np.uint8)
    pixels[48:152, 96:200] = 250
    Image.fromarray(pixels).save(folder / name)
    assert qgis.raster_value(folder / name, 100, -50) == 250
    job.update(INPUT=qgis.add_raster(folder / name, crs=assigned), SALIENCY="TEMPORARY_OUTPUT")
    outcome = qgis.run("rsisod:detect", job)
    assert found(outcome) == outlines([box(96, -152, 200, -48)])
    assert qgis.raster_value(outcome["results"]["SALIENCY"], 100, -50) == pytest.approx(250 / 255)
    area = qgis.add_memory_layer([box(0, -80, 150, 0).wkt], "EPSG:4326")
    outcome = qgis.run("rsisod:detect", {**job, "AOI": area})
    assert found(outcome) == outlines([box(96, -80, 150, -48)])


def test_qgis_3_and_4_are_offered_geotiff_only(qgis):
    assert qgis.raster_formats() == [["tif", "tiff"], [["GTiff", "tif"], ["GTiff", "tiff"]]]


def test_changed_display_bands_are_followed_unless_bands_are_given(qgis, job):
    job["INPUT"] = qgis.add_raster(job["INPUT"], bands=[3, 2, 1])
    assert found(qgis.run("rsisod:detect", job)) == outlines([BLUE])
    assert found(qgis.run("rsisod:detect", {**job, "BANDS": [1, 2, 3]})) == outlines([BRIGHT, DIM])


def test_default_display_bands_do_not_override_the_files_tags(qgis, job):
    with rasterio.open(job["INPUT"], "r+") as scene:
        scene.colorinterp = scene.colorinterp[::-1]
    assert found(qgis.run("rsisod:detect", job)) == outlines([BLUE])


@pytest.mark.parametrize(
    ("tagged", "assigned"),
    [(None, "EPSG:32632"), (CRS, "PROJ:+proj=tmerc +lon_0=13.3 +x_0=500000 +datum=WGS84")],
)
def test_assigned_crs_is_followed(qgis, job, tmp_path, tagged, assigned):
    layer = qgis.add_raster(write_scene(tmp_path / "scene.tif", tagged), crs=assigned)
    outcome = qgis.run("rsisod:detect", {**job, "INPUT": layer})
    assert found(outcome) == outlines([BRIGHT, DIM])
    assert read_objects(outcome["results"]["OUTPUT"]).crs.equals(assigned.removeprefix("PROJ:"))


def test_in_an_existing_geopackage_our_layer_is_loaded_and_the_others_survive(qgis, job, folder):
    project = folder / "project.gpkg"
    geopandas.GeoSeries([BLUE], crs=CRS).to_file(project, layer="a field")
    outcome = qgis.run("rsisod:detect", {**job, "OUTPUT": project, "LAYER": AWKWARD})
    assert outcome["loaded"]["vector"]["source"] == f"{project}|layername={AWKWARD}"
    assert outcome["loaded"]["vector"]["by"] == BY_SCORE
    assert found(outcome) == outlines([BRIGHT, DIM])
    assert outlines(pyogrio.read_dataframe(project, layer="a field").geometry) == outlines([BLUE])


def test_the_engines_error_is_shown_as_its_one_line(qgis, job, folder):
    outcome = qgis.run("rsisod:detect", {**job, "BANDS": "1,2,9"})
    direct = command_line(
        "detect", job["INPUT"], "--model", job["MODEL"], "--bands=1,2,9", "--out", folder / "o.gpkg"
    )
    assert not outcome["ok"]
    assert [f"error: {line}\n" for line in outcome["errors"]] == [direct.stderr]


def test_cancel_kills_the_engine_in_mid_run_and_leaves_no_output(qgis, job, folder, tmp_path):
    # Scaled up in a VRT, the scene would take far longer than the driver waits.
    with rasterio.open(job["INPUT"]) as scene:
        grid = scene.transform @ rasterio.Affine.scale(1 / 1000)
        with rasterio.vrt.WarpedVRT(scene, transform=grid, width=200_000, height=200_000) as huge:
            rasterio.shutil.copy(huge, tmp_path / "huge.vrt", driver="VRT")
    wrapper, pid_file = tmp_path / "rsisod", tmp_path / "pid"
    wrapper.write_text(f'#!/bin/sh\necho $$ > "{pid_file}"\nexec "{ENGINE}" "$@"\n')
    wrapper.chmod(0o700)
    qgis.reset(RSISOD_EXECUTABLE=wrapper)
    job.update(INPUT=tmp_path / "huge.vrt", OUTPUT=folder / "objects.gpkg")

    outcome = qgis.run("rsisod:detect", job, cancel_on="progress")

    assert (outcome["ok"], outcome["errors"]) == (False, ["Cancelled."])
    assert 0 < max(outcome["progress"]) < 50
    assert not job["OUTPUT"].exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid_file.read_text()), 0)


def test_a_model_chains_detect_and_vectorize(qgis, job):
    outcome = qgis.run_chain({"INPUT": job["INPUT"], "MODEL": job["MODEL"]}, threshold=0.8)
    assert outcome["errors"] == []
    objects = outcome["loaded"]["vector"]
    assert outlines(read_objects(objects["source"]).geometry) == outlines([BRIGHT])
    assert objects["by"] == BY_SCORE


def test_each_row_of_a_batch_has_its_own_settings(qgis, job, folder):
    low, high = folder / "low.gpkg", folder / "high.gpkg"
    qgis.run_batch([{**job, "THRESHOLD": 0.8, "OUTPUT": high}, {**job, "OUTPUT": low}])
    assert outlines(read_objects(high).geometry) == outlines([BRIGHT])
    assert outlines(read_objects(low).geometry) == outlines([BRIGHT, DIM])
