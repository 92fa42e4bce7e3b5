"""The review panel, worked with real mouse events."""

import os
import shutil

import geopandas
import numpy as np
import pytest
import rasterio
from PIL import Image
from shapely import Point, box, from_wkt

import rsisod
from rsisod.models.metadata import Channel, ModelInfo
from tests.onnx_models import red_model
from tests.qgis_plugin.scenes import (
    AWKWARD,
    CRS,
    DISCS,
    LEFT,
    NODATA,
    SHEDS,
    TOP,
    YARD,
    around,
    middle,
    read_objects,
    which,
    write_yard,
)

pytestmark = pytest.mark.slow  # QGIS takes that long to start.

# Corners, in the pixels of the sample tile.
SKYLIGHTS = [
    ((163, 176), (182, 227)),
    ((213, 166), (232, 216)),
    ((271, 154), (289, 206)),
    ((231, 162), (250, 213)),
]
VIEW = YARD.buffer(30).bounds


@pytest.fixture
def yard(screen, folder):
    """The id of the scene, which the map shows."""
    layer = screen.add_raster(write_yard(folder / "yard.tif"), AWKWARD)
    screen.look_at(VIEW, CRS)
    return layer


@pytest.fixture
def detected(screen, yard, folder):
    """The open panel's state, with nine discs as tanks and three left out as weaker."""
    info = ModelInfo(window=64, overlap=16, channels=(Channel("tank", "object", min_score=0.8),))
    model = red_model(folder / "red.onnx", info=info)
    screen.run("rsisod:detect", {"INPUT": yard, "MODEL": model, "OUTPUT": folder / "found.gpkg"})
    return screen.open_panel()


def test_detect_remove_add_find_more_undo_and_save(screen, tiles):
    """The whole path on real imagery. It holds for any weights that find something there."""
    scene = tiles / "rotterdam_tanks.tif"
    screen.add_raster(scene, "tanks")
    with rasterio.open(scene) as raster:
        skylights = [box(*raster.transform @ a, *raster.transform @ b) for a, b in SKYLIGHTS]
        screen.look_at(box(*raster.bounds).buffer(10).bounds, raster.crs.to_string())
    found = screen.press_button(then_run=True, with_mouse=True)["loaded"]["vector"]
    start = screen.open_panel()
    assert (start["imagery"], start["layer"]) == ("tanks", found["id"])
    assert sum(int(count) for count, _ in start["counts"].values()) == found["count"] > 0

    largest = max(start["objects"], key=lambda row: row["area_m2"])
    shape = from_wkt(largest["wkt"])
    screen.press("remove")
    removed = screen.on_map(*around(shape, 3))
    assert largest not in removed["objects"]

    screen.press("add")
    screen.type_class("skylight")
    for skylight in skylights[:3]:
        added = screen.on_map(*around(skylight, 0))
    new = [row for row in added["objects"] if row["class"] == "skylight"]
    assert which([from_wkt(row["wkt"]).envelope.wkt for row in new], skylights) == [0, 1, 2]
    for row in new:
        assert row["drawn"]
        assert row["area_m2"] == pytest.approx(from_wkt(row["wkt"]).area, rel=0.01)

    screen.press("select")
    for skylight in skylights[:3]:
        screen.on_map(middle(skylight))
    offered = screen.press("layer")["overlaid"]
    assert any(from_wkt(each).intersects(skylights[3].centroid) for each in offered)
    accepted = screen.press("accept")["objects"]
    assert len(accepted) == len(added["objects"]) + len(offered)

    assert len(screen.keys("key", "ctrl+z")["objects"]) == len(added["objects"])
    assert len(screen.press("mActionRedo")["objects"]) == len(accepted)
    assert len(read_objects(found["source"])) == found["count"]
    assert "temporary layer" in screen.press("mActionSaveLayerEdits")["status"]
    saved = read_objects(found["source"])
    assert sorted(saved["class"]) == sorted(row["class"] for row in accepted)


def test_find_more_shows_its_finds_and_adds_those_that_are_accepted(screen, yard):
    screen.open_panel()
    screen.type_class("<b>pool")
    for disc in DISCS[:3]:
        screen.on_map(*around(disc))
    drawn = screen.on_map(middle(DISCS[3]))
    assert which(drawn["objects"]) == [0, 1, 2, 3]
    assert drawn["counts"]["<b>pool"][0] == "4"
    assert screen.press("layer")["status"].startswith("Select a few objects")

    screen.press("select")
    screen.on_map(*around(YARD))
    offered = screen.press("layer")
    assert which(offered["overlaid"]) == list(range(4, 12))
    assert offered["objects"] == [{**row, "selected": True} for row in drawn["objects"]]

    screen.press("remove")
    assert which(screen.on_map(middle(DISCS[4]))["overlaid"]) == list(range(5, 12))
    accepted = screen.press("accept")
    assert which(accepted["objects"]) == [0, 1, 2, 3, *range(5, 12)]
    assert (accepted["overlaid"], list(accepted["counts"])) == ([], ["<b>pool"])
    assert which(screen.press("mActionUndo")["objects"]) == [0, 1, 2, 3]

    screen.look_at(box(LEFT, TOP - 110, LEFT + 120, TOP - 66).bounds, CRS)
    assert "4 examples and 1 counter-example" in screen.press("view", then_wait=False)["status"]
    in_view = screen.settle()
    assert 4 not in which(in_view["overlaid"])
    assert int(in_view["status"].split()[1]) < 7


def test_the_slider_shows_weaker_candidates_and_a_click_accepts_one(screen, detected):
    assert detected["status"].startswith("Drag a box")
    assert detected["candidates"] == "Weaker candidates: 0 of 3 shown"
    assert (detected["class"], detected["counts"]["tank"][0]) == ("tank", "9")
    area = sum(row["area_m2"] for row in detected["objects"])
    assert detected["counts"]["tank"][1] == f"{area:,.0f} m²"
    assert which(screen.slide(0.5)["overlaid"]) == [9, 10]

    taken = screen.on_map(middle(DISCS[10]))
    assert (which(taken["objects"]), which(taken["overlaid"])) == ([*range(9), 10], [9])
    assert which(screen.press("mActionUndo")["overlaid"]) == [9, 10]
    assert which(screen.slide(1)["overlaid"]) == [9, 10, 11]
    assert screen.press("discard")["overlaid"] == []


def test_next_steps_from_the_most_doubtful_object_or_the_best_candidate(screen, detected):
    first = screen.press("next")
    assert first["status"].startswith("1 of 9: tank, score 0.92")
    assert DISCS[8].contains(Point(first["centre"]))
    assert which(screen.press("keep")["overlaid"]) == [7]
    dropped = screen.press("drop")
    assert (which(dropped["objects"]), which(dropped["overlaid"])) == ([*range(7), 8], [6])
    assert which(screen.press("previous")["overlaid"]) == [8]

    screen.slide(1)
    assert DISCS[9].contains(Point(screen.press("next")["centre"]))
    screen.press("drop")
    kept = screen.press("keep")
    assert which(kept["objects"]) == [*range(7), 8, 10]
    assert kept["candidates"] == "Weaker candidates: 1 of 1 shown"


def test_removals_by_any_tool_are_counter_examples_unless_undone(screen, detected):
    screen.press("remove")
    screen.on_map(middle(DISCS[0]))
    screen.press("select")
    screen.on_map(middle(DISCS[2]))
    screen.edit(detected["layer"], "delete")
    screen.press("mActionSaveLayerEdits")
    screen.press("remove")
    screen.on_map(middle(DISCS[1]))
    assert which(screen.press("mActionUndo")["objects"]) == [1, *range(3, 9)]
    screen.press("select")
    screen.on_map(*around(DISCS[4] | DISCS[7], 5))
    assert "4 examples and 2 counter-examples" in screen.press("layer", then_wait=False)["status"]
    assert screen.press("cancel")["status"] == "Cancelled."
    assert screen.settle()["overlaid"] == []


def test_a_wrong_tank_may_be_a_pool_and_an_unusable_example_is_named(screen, detected):
    screen.press("remove")
    screen.on_map(*around(DISCS[0] | DISCS[7], 5))
    for shape in (*DISCS[:3], box(LEFT - 25, TOP - 60, LEFT - 8, TOP - 40)):
        screen.edit(detected["layer"], "add", shape.wkt, "pool")
    screen.press("select")
    screen.on_map((LEFT - 28, TOP), (LEFT + 250, TOP - 65))
    offered = screen.press("layer")
    assert set(range(3, 8)) <= set(which(offered["overlaid"]))
    assert "Examples passed over: 1" in offered["status"]


def test_a_model_that_is_gone_matters_only_to_the_slider(screen, yard, folder):
    model = red_model(folder / "red.onnx")
    screen.run("rsisod:detect", {"INPUT": yard, "MODEL": model, "OUTPUT": "TEMPORARY_OUTPUT"})
    (folder / "red.onnx").unlink()
    assert screen.open_panel()["status"].startswith("Drag a box")
    assert screen.slide(1)["status"].startswith("The model that found these objects is gone")


def test_outlining_an_object_again_replaces_it_on_a_turned_map_in_another_crs(screen, detected):
    shapes = geopandas.GeoSeries([YARD, DISCS[5]], crs=CRS).to_crs(3857)
    screen.look_at(shapes[0].buffer(100).bounds, "EPSG:3857")
    screen.rotate_map(90)
    screen.type_class("pond")
    again = screen.on_map(*around(shapes[1]))
    assert which(again["objects"]) == list(range(9))
    assert which(row for row in again["objects"] if row["class"] == "pond") == [5]
    assert screen.press("mActionUndo")["objects"] == detected["objects"]


def test_a_box_that_cannot_be_outlined_says_why_and_changes_nothing(screen, detected):
    outside = box(LEFT - 25, TOP - 60, LEFT - 8, TOP - 40)
    for shape, cause in ((outside, "outside"), (NODATA, "no data")):
        refused = screen.on_map(*around(shape, 0))
        assert cause in refused["status"]
        assert (refused["objects"], refused["overlaid"]) == (detected["objects"], [])
    screen.press("select")
    screen.on_map(middle(DISCS[0]))
    assert "at least 2" in screen.press("view")["status"]


def test_a_dead_engine_is_started_again_and_no_edit_is_lost(screen, detected):
    screen.on_map(*around(SHEDS[0]))
    revived = screen.kill_engine(*around(SHEDS[1]))
    assert revived["said"] == "The engine stopped and was started again. No edit was lost."
    assert which(revived["objects"]) == [*range(9), 12, 13]

    process = screen.engine_process()
    screen.close_panel()
    assert which(screen.settle()["overlaid"]) == []
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
    assert which(screen.features(detected["layer"])) == [*range(9), 12, 13]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo \"Error: No such command 'serve'.\" >&2; exit 2", "is too old (No such command"),
        ("echo '{\"ready\": true}'; read request; exit 9", "stopped twice on this"),
    ],
)
def test_an_engine_that_keeps_failing_is_given_up(screen, folder, tmp_path, script, cause):
    engine = tmp_path / "rsisod"
    engine.write_text(f"#!/bin/sh\n{script}\n")
    engine.chmod(0o700)
    screen.reset(RSISOD_EXECUTABLE=engine)
    screen.add_raster(write_yard(folder / "yard.tif"))
    screen.look_at(VIEW, CRS)
    screen.open_panel()
    assert cause in screen.on_map(*around(DISCS[0]))["status"]
    assert screen.engine_process() is None


def test_a_layer_that_cannot_be_edited_is_refused_and_one_that_is_removed_is_let_go(
    screen, yard, folder
):

    rsisod.detect(folder / "yard.tif", model=red_model(folder / "m.onnx"), out=folder / "a.geojson")
    archive = shutil.make_archive(folder / "a", "tar", folder, "a.geojson")
    screen.add_memory_layer([YARD.wkt], CRS)
    layer = screen.add_vector(f"/vsitar/{archive}/a.geojson")
    screen.open_panel()
    assert "export it as a GeoPackage" in screen.on_map(*around(SHEDS[0]))["status"]
    screen.remove_layer(layer)
    assert screen.settle()["layer"] is None
    assert which(screen.on_map(*around(SHEDS[0]))["objects"]) == [12]


def test_a_users_own_shapefile_gets_the_columns_that_it_has(screen, yard, folder):
    own = geopandas.GeoDataFrame({"class": [7], "owner": ["Zoë"]}, geometry=[SHEDS[0]], crs=CRS)
    own.to_crs(4326).to_file(folder / "own.shp")
    screen.open_panel()
    screen.choose_objects(screen.add_vector(folder / "own.shp"))
    screen.type_class("silo")
    assert 'cannot hold "silo"' in screen.on_map(*around(DISCS[0]))["status"]
    screen.type_class("8")
    assert screen.on_map(*around(DISCS[0]))["counts"] == {"7": ["1", ""], "8": ["1", ""]}
    screen.press("mActionSaveLayerEdits")
    saved = geopandas.read_file(folder / "own.shp").to_crs(CRS)
    assert (list(saved["class"]), which(saved.geometry.to_wkt())) == ([7, 8], [0, 12])


def test_a_plain_picture_is_reviewed_where_qgis_draws_it(screen, folder):
    pixels = np.full((200, 300, 3), 60, np.uint8)
    pixels[40:80, 100:180] = 250
    Image.fromarray(pixels).save(folder / "a.png")
    screen.add_raster(folder / "a.png")
    screen.look_at([0, -200, 300, 0], "")
    screen.open_panel()
    patch = box(100, -80, 180, -40)
    added = screen.on_map(*around(patch))
    assert which(added["objects"], [patch]) == [0]
    [row] = added["objects"]
    assert (row["area_m2"], added["counts"]["other"][1]) == (None, f"{row['area_px']:,.0f} px²")


def test_on_a_large_scene_the_slider_follows_the_view(screen, folder):
    """The scene is the yard in a corner of 36 megapixels without data."""
    with rasterio.open(write_yard(folder / "yard.tif")) as yard:
        profile = {**yard.profile, "width": 6000, "height": 6000, "sparse_ok": True, "tiled": True}
        profile.update(blockxsize=256, blockysize=256)
        with rasterio.open(folder / "large.tif", "w", **profile) as large:
            large.write(yard.read(), window=((0, 256), (0, 256)))
    info = ModelInfo(window=512, overlap=16, channels=(Channel(min_score=0.8),))
    job = {"MODEL": red_model(folder / "red.onnx", info=info), "OUTPUT": "TEMPORARY_OUTPUT"}
    screen.run("rsisod:detect", {**job, "INPUT": screen.add_raster(folder / "large.tif")})
    screen.look_at([LEFT, TOP - 6000, LEFT + 6000, TOP], CRS)
    assert screen.open_panel()["candidates"] == "Weaker candidates"
    assert screen.slide(1)["status"].startswith("Zoom in")
    for number in (9, 11):
        screen.look_at(DISCS[number].buffer(8).bounds, CRS)
        assert which(screen.settle()["overlaid"]) == [number]


def test_unloading_the_plugin_takes_the_panel_and_leaves_the_edits(screen, detected):
    screen.slide(1)
    screen.on_map(middle(DISCS[9]))
    process = screen.engine_process()
    screen.set_loaded(False)
    screen.set_loaded(True)
    assert screen.settle() is None
    assert screen.overlaid() == []
    assert which(screen.features(detected["layer"])) == list(range(10))
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)
