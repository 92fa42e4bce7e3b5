"""Polygons that are drawn or edited in QGIS, against the engine's measures of the same shapes."""

import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.features
from PIL import Image
from shapely import Polygon, affinity, box

import rsisod
from rsisod.models.metadata import Channel, ModelInfo
from rsisod.vector.objects import MEASURES
from tests.onnx_models import red_model
from tests.qgis_plugin.scenes import BRIGHT, CRS, LEFT, TOP, read_objects

pytestmark = pytest.mark.slow  # QGIS takes that long to start.

SCALE = 0.9996  # Of UTM, on its central meridian.
# In pixels. Its span is greater than its length.
AIRCRAFT = Polygon([(0, 30), (5, 10), (45, -8), (5, -5), (0, -30), (-5, -5), (-45, -8), (-5, 10)])


def measures(row):
    return [row[name] for name in MEASURES]


def rectangle(length, width, bearing, scale=SCALE):
    length, width = length / scale, width / scale
    return pytest.approx([length * width, 2 * (length + width), length, width, bearing], abs=0.02)


@pytest.fixture
def detected(job, folder):
    """A layer that the command wrote, with the two red rectangles."""
    rsisod.detect(job["INPUT"], model=job["MODEL"], out=folder / "objects.gpkg")
    return folder / "objects.gpkg"


def test_a_polygon_traced_with_the_tool_of_qgis_shows_and_is_measured(screen, detected):
    layer = screen.add_vector(detected)
    screen.look_at([LEFT, TOP - 200, LEFT + 200, TOP], CRS)
    corners = box(LEFT + 40, TOP - 180, LEFT + 60, TOP - 100).exterior.coords[:4]
    [row] = [row for row in screen.draw_polygon(layer, *corners) if row["score"] is None]
    assert row["drawn"]
    assert measures(row)[:4] == pytest.approx([1600, 200, 80, 20], rel=0.03)


def test_reshaping_and_splitting_measure_again_and_undo_takes_it_back(qgis, detected):
    layer = qgis.add_vector(detected)
    before = qgis.features(layer)
    turned = affinity.rotate(box(LEFT, TOP - 30, LEFT + 10, TOP), -30)
    assert measures(qgis.edit(layer, "reshape", turned.wkt)[0]) == rectangle(30, 10, 30)
    assert qgis.edit(layer, "undo") == before

    rows = qgis.edit(layer, "split", (LEFT + 30, TOP), (LEFT + 30, TOP - 100))
    narrow, _, wide = sorted(map(measures, rows))
    assert (narrow, wide[:4]) == (
        rectangle(40, 10, 0),
        pytest.approx([1600, 160, 40, 40], rel=1e-3),
    )


@pytest.mark.parametrize(
    ("crs", "grid", "name"),
    [
        ("EPSG:3857", (2, 0, 1e6, 0, -2, 8.4e6), "ship"),
        ("EPSG:4326", (2e-5, 0, 20, 0, -1e-5, 62), "ship"),
        ("EPSG:2263", (3, 0, 1.1e6, 0, -3, 2e5), "ship"),
        ("EPSG:3413", (30, 0, 9e5, 0, -30, 5e5), "ship"),
        ("EPSG:32633", (1, 0, 3e5, 0, -1, 7e6), "aircraft"),
        ('LOCAL_CS["site",UNIT["foot",0.3048]]', (2, 0, 100, 0, -2, 900), "ship"),
    ],
)
def test_the_measures_are_the_engines_in_any_crs(qgis, folder, crs, grid, name):
    shape = AIRCRAFT if name == "aircraft" else box(-50, -12, 50, 12)
    shape = affinity.translate(affinity.rotate(shape, 25), 64, 64)
    pixels = rasterio.features.rasterize([(shape, 250)], (128, 128), dtype="uint8")
    channels = (Channel(name, "object", symmetric=name == "aircraft"),)
    model = red_model(folder / "m.onnx", info=ModelInfo(window=64, overlap=16, channels=channels))
    place = {"transform": rasterio.Affine(*grid), "crs": crs}
    with rasterio.open(
        folder / "a.tif", "w", "GTiff", 128, 128, 1, dtype="uint8", **place
    ) as scene:
        scene.write(pixels, 1)
    rsisod.detect(folder / "a.tif", model=model, out=folder / "a.gpkg")
    [expected] = read_objects(folder / "a.gpkg").to_dict("records")

    rows = qgis.edit(qgis.add_vector(folder / "a.gpkg"), "add", expected["geometry"].wkt, name)

    [row] = [row for row in rows if row["score"] is None]
    tolerance = 0.02 if name == "aircraft" else 0.001
    assert measures(row)[:4] == pytest.approx(measures(expected)[:4], rel=tolerance)
    assert row["bearing"] == pytest.approx(expected["bearing"], abs=50 * tolerance)


@pytest.mark.parametrize(("size", "areas"), [(None, [None, 200]), (0.5, [50, None])])
def test_a_plain_picture_is_measured_in_pixels_or_by_its_pixel_size(qgis, job, folder, size, areas):
    pixels = np.zeros((64, 64), np.uint8)
    pixels[10:30, 10:40] = 250
    Image.fromarray(pixels).save(folder / "a.png")
    options = {"crs": "qgis", "pixel_size": size, "out": folder / "a.gpkg"}
    rsisod.detect(folder / "a.png", model=job["MODEL"], **options)
    rows = qgis.edit(qgis.add_vector(folder / "a.gpkg"), "add", box(0, -60, 20, -50).wkt, "other")
    [row] = [row for row in rows if row["score"] is None]
    assert [row["area_m2"], row.get("area_px"), row["bearing"]] == [*areas, 90]


def test_without_the_plugin_an_edit_leaves_the_measures(qgis, detected):
    layer = qgis.add_vector(detected)
    before = measures(qgis.features(layer)[0])
    qgis.set_loaded(False)
    try:
        after = qgis.edit(layer, "name", "roof")[0]
    finally:
        qgis.set_loaded(True)
    assert (after["class"], measures(after)) == ("roof", before)


def test_other_layers_are_left_alone(qgis, folder):
    columns = {"class": ["plot"], "area_m2": [7.0]}
    geopandas.GeoDataFrame(columns, geometry=[BRIGHT], crs=CRS).to_file(folder / "deeds.gpkg")
    [row] = qgis.edit(qgis.add_vector(folder / "deeds.gpkg"), "reshape", BRIGHT.buffer(5).wkt)
    assert row["area_m2"] == 7
