"""The bundled `alnet-outline` on real imagery that it has not seen."""

import geopandas
import numpy as np
import pytest
import rasterio
import shapely

import rsisod
from tests.interactive.scenes import iou


def test_rough_boxes_and_clicks_give_the_tanks_that_detection_finds(sample_tiles):
    scene = sample_tiles / "rotterdam_tanks.tif"
    tanks = rsisod.detect(scene, classes=["tank"])
    assert len(tanks) == 4
    rough = tanks.set_geometry(tanks.envelope.buffer(1.5).translate(1, -1).envelope)
    found = rsisod.outline(scene, rough)
    assert min(map(iou, found.geometry, tanks.geometry)) > 0.8
    assert found[["class", "score"]].equals(tanks[["class", "score"]])
    # A click may give a tank's roof without its wall.
    assert min(map(iou, rsisod.outline(scene, tanks.centroid).geometry, tanks.geometry)) > 0.7


def test_a_click_on_open_water_is_refused(sample_tiles):
    scene = sample_tiles / "rotterdam_ships.tif"
    with rasterio.open(scene) as tile:
        water = shapely.Point(tile.xy(0.28 * tile.height, 0.75 * tile.width))
    with pytest.raises(rsisod.InputError, match="nothing that stands out"):
        rsisod.outline(scene, water)


def test_it_outlines_the_roofs_of_another_town(real_rasters):
    scene = real_rasters / "labelled/oam_zanzibar_a.tif"
    roofs = geopandas.read_file(scene.with_suffix(".geojson")).to_crs(3857).make_valid()[::4]
    found = rsisod.outline(scene, roofs.envelope)
    assert np.mean(list(map(iou, found.geometry, roofs))) > 0.8
