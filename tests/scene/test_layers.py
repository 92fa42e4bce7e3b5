"""Geometry from memory means what the same geometry in a file does."""

import json

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from rasterio.coords import BoundingBox

from rsisod.errors import InputError
from rsisod.scene import OutsideAoiError, ReadOptions, read_layer
from tests.scene.rasters import UTM, photo, write
from tests.scene.test_aoi import BOX, assert_is_the_box, inside

SERIES = geopandas.GeoSeries([BOX], crs=UTM)
HALVES = [(500_020, 4_999_910, 500_040, 4_999_970), (500_040, 4_999_910, 500_070, 4_999_970)]


class Footprint:
    __geo_interface__ = SERIES.to_crs(4326)[0].__geo_interface__


FORMS = {
    "a GeoDataFrame in degrees": SERIES.to_crs(4326).to_frame("geometry"),
    "a GeoDataFrame with its own column name": SERIES.to_frame("geom").set_geometry("geom"),
    "a GeoDataFrame with repeated ids": geopandas.GeoDataFrame(
        geometry=[shapely.box(*half).exterior for half in HALVES], index=[7, 7], crs=UTM
    ),
    "a GeoSeries in another CRS": SERIES.to_crs(3857),
    "a GeoSeries without a CRS": geopandas.GeoSeries([BOX]),
    "a geometry": BOX,
    "a list of geometries": [shapely.box(*half) for half in HALVES],
    "an array of geometries": SERIES.to_numpy(),
    "bounds": BOX.bounds,
    "rasterio's bounds": BoundingBox(*BOX.bounds),
    "total_bounds": SERIES.total_bounds,
    "several bounds": np.array(HALVES),
    "GeoJSON in degrees": SERIES.to_crs(4326).__geo_interface__,
    "a GeoSeries' values": SERIES.to_crs(4326).values,
    "GeoJSON that names its CRS": json.loads(SERIES.to_crs(3857).to_json()),
    "a list of GeoJSON features": SERIES.to_crs(4326).__geo_interface__["features"],
    "a list of GeoJSON geometries": [shapely.box(*half).__geo_interface__ for half in HALVES],
    "an object that offers GeoJSON": Footprint(),
    "a GeoJSON geometry in the scene's CRS": shapely.geometry.mapping(BOX),
}


@pytest.fixture
def scene(tmp_path):
    return write(tmp_path / "scene.tif", photo())


@pytest.mark.parametrize("form", FORMS)
def test_an_aoi_in_memory(scene, form):
    assert_is_the_box(inside(scene, FORMS[form]))


def test_a_bbox_is_in_degrees(scene):
    bounds = SERIES.to_crs(4326).total_bounds
    assert_is_the_box(inside(scene, None, bbox=",".join(map(str, bounds))))
    with pytest.raises(OutsideAoiError, match=r"aoi= lies outside.* count as the scene's"):
        inside(scene, tuple(bounds))
    with pytest.raises(InputError, match="give one of them"):
        ReadOptions(aoi=BOX, bbox=bounds)
    with pytest.raises(InputError, match=r"^--bbox takes degrees"):
        ReadOptions(bbox=BOX.bounds)
    with pytest.raises(InputError, match="west beyond its east"):
        ReadOptions(bbox=bounds[[2, 1, 0, 3]])


def test_a_bbox_across_the_antimeridian(tmp_path):
    grid = Affine(0.001, 0, 179.92, 0, -0.001, 0.06)
    path = write(tmp_path / "a.tif", photo(), crs="EPSG:4326", transform=grid)
    mask = inside(path, None, bbox=(179.99, -0.01, -179.98, 0.01))
    assert mask.sum() == mask[50:70, 70:100].sum() == 600


def test_the_callers_frame_stays_as_it_was():
    frame = geopandas.GeoDataFrame({"class": ["pond"]}, geometry=[BOX], crs=4326)
    assert read_layer(frame).crs is None
    assert (frame.crs, frame.attrs) == ("EPSG:4326", {})


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ((1, 2, 3), "takes a vector file.* this tuple is none"),
        ({"a": 1}, "this dict is none"),
        ({**BOX.__geo_interface__, "crs": {"properties": {"name": "mine"}}}, "an unknown CRS"),
        (pd.DataFrame({"x": [1]}), r"this pandas\.DataFrame is none"),
        ((3, 0, 1, 2), "in the order left, bottom, right, top"),
        ((0, 0, np.nan, 2), "finite numbers"),
        (shapely.Point(np.inf, 0), "not a finite number, in feature 0"),
        (geopandas.GeoDataFrame({"x": [1]}), "set_geometry"),
        (SERIES[:0], "has no polygons"),
        ([], "has no polygons"),
    ],
)
def test_bad_geometry_names_its_cause(scene, value, cause):
    with pytest.raises(InputError, match=f"^aoi= .*{cause}"):
        inside(scene, value)
