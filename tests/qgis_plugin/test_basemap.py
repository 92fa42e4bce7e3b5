import pytest
import rasterio
from shapely import box, union_all

from tests.qgis_plugin.scenes import (
    BRIGHT,
    DIM,
    LEFT,
    TOP,
    around,
    extent_of,
    found,
    middle,
    outlines,
    read_objects,
    which,
)
from tests.qgis_plugin.tile_server import MERCATOR, POND, POOLS, VIEW, tile_server, wms, xyz

pytestmark = pytest.mark.slow  # QGIS takes that long to start.


@pytest.fixture(scope="module")
def server():
    with tile_server() as running:
        yield running


def detect(qgis, job, source, cancel_on=None, **changes):
    parameters = {
        **job,
        "INPUT": f"wms://{source}",
        "EXTENT": extent_of(VIEW, MERCATOR),
        "RESOLUTION": 0.5,
        **changes,
    }
    return qgis.run("rsisod:detect", parameters, cancel_on=cancel_on)


@pytest.mark.parametrize("source", [xyz, wms])
def test_basemap_is_drawn_at_the_ground_resolution(qgis, job, server, source):
    outcome = detect(qgis, job, source(server), SALIENCY="TEMPORARY_OUTPUT")
    assert outcome["errors"] == []
    [pond] = read_objects(outcome["results"]["OUTPUT"]).itertuples()
    assert pond.geometry.bounds == pytest.approx(POND.bounds, abs=1.5)
    assert pond.area_m2 == pytest.approx(100 * 60, rel=0.03)
    with rasterio.open(outcome["results"]["SALIENCY"]) as saliency:
        assert saliency.shape == pytest.approx((520, 600), abs=3)
    assert "no imagery" not in outcome["log"]


def test_missing_tiles_are_reported(qgis, job, server):
    assert "The layer has no imagery for" in detect(qgis, job, xyz(server, "west"))["log"]
    [error] = detect(qgis, job, xyz(server, "none"))["errors"]
    assert error.startswith("The layer drew nothing")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"RESOLUTION": 0.01}, "the limit is 100 megapixels"),
        ({"RESOLUTION": None}, "and a ground resolution"),
        ({"EXTENT": None}, "give an extent"),
    ],
)
def test_unbounded_drawing_is_refused_before_any_request(qgis, job, server, change, cause):
    server.requests.clear()
    [error] = detect(qgis, job, xyz(server, "unused"), **change)["errors"]
    assert cause in error
    assert not [path for path in server.requests if path.startswith("/unused")]


def test_cancel_stops_the_drawing(qgis, job, server):
    server.requests.clear()
    outcome = detect(qgis, job, wms(server), cancel_on="progress", RESOLUTION=0.03)
    assert outcome["errors"] == ["Cancelled."]
    assert 0 < len(server.requests) < 45  # Half of the 90 that the whole extent takes.


def test_button_offers_what_is_on_screen(qgis, server):
    qgis.add_raster(xyz(server), provider="wms")
    bounds, units_per_pixel = qgis.look_at(VIEW.bounds, MERCATOR)
    offered = qgis.press_button()["parameters"]
    left, right, bottom, top = map(float, offered["EXTENT"].split()[0].split(","))
    assert [left, bottom, right, top] == pytest.approx(bounds, abs=0.01)
    assert offered["RESOLUTION"] == pytest.approx(units_per_pixel / 2, rel=0.06)


def test_a_file_can_be_used_as_drawn(qgis, job):
    whole = extent_of(box(LEFT, TOP - 200, LEFT + 200, TOP))
    # The file's own grid: on UTM's central meridian, a map metre is 1 / 0.9996 on the ground.
    drawn = {"AS_DRAWN": True, "EXTENT": whole, "RESOLUTION": 1 / 0.9996}
    outcome = qgis.run("rsisod:detect", {**job, **drawn})
    assert "basemap.tif: 200 × 200" in outcome["log"]
    objects = read_objects(outcome["results"]["OUTPUT"]).set_precision(0.01)
    assert outlines(objects) == outlines([BRIGHT, DIM])


def test_the_panel_outlines_and_finds_more_on_a_basemap(screen, server):
    screen.add_raster(xyz(server), provider="wms")
    screen.look_at(union_all(POOLS).buffer(100).bounds, MERCATOR)
    screen.open_panel()
    screen.on_map(*around(POOLS[0], 3))
    drawn = screen.on_map(middle(POOLS[1]))["objects"]
    assert which(drawn, POOLS) == [0, 1]
    assert [row["area_m2"] for row in drawn] == pytest.approx([40 * 30] * 2, rel=0.2)
    screen.press("select")
    screen.on_map(*around(POOLS[0] | POOLS[1], 30))
    assert which(screen.press("view")["overlaid"], POOLS) == [2, 3, 4]


def test_outline_and_like_draw_what_they_need_of_a_basemap(qgis, server):
    source = {"INPUT": f"wms://{xyz(server)}", "RESOLUTION": 1, "OUTPUT": "TEMPORARY_OUTPUT"}
    boxes = qgis.add_memory_layer([pool.wkt for pool in POOLS[:2]], MERCATOR)
    outlined = qgis.run("rsisod:outline", {**source, "BOXES": boxes})
    assert which(found(outlined), POOLS) == [0, 1]
    others = extent_of(union_all(POOLS[2:]).buffer(50), MERCATOR)
    similar = qgis.run("rsisod:like", {**source, "LIKE": boxes, "EXTENT": others})
    assert which(found(similar), POOLS) == [2, 3, 4]
