"""The rules of reading, seen in what `detect` returns."""

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine

import rsisod
from rsisod.errors import SceneError
from tests.onnx_models import red_model
from tests.scene.rasters import UTM, cut, sea, write

POND_CRS = "EPSG:26917"


@pytest.fixture(scope="module")
def red(tmp_path_factory):
    return red_model(tmp_path_factory.mktemp("model") / "red.onnx", window=256)


@pytest.fixture(scope="module")
def pond_file(real_rasters):
    return real_rasters / "scenes" / "naip_virginia_pond.tif"


@pytest.fixture(scope="module")
def pond(pond_file):
    found = rsisod.detect(pond_file)
    assert found.contains(shapely.Point(681_122, 4_207_500)).any()
    return found.union_all()


def iou(a, b):
    return (a & b).area / (a | b).area


def load(path):
    with rasterio.open(path) as dataset:
        return dataset.read(), {"crs": dataset.crs, "transform": dataset.transform}


def test_every_real_file_gives_valid_objects_or_names_an_ambiguity(real_rasters, red):
    refused = {}
    for path in sorted(real_rasters.glob("*/*")):
        if path.suffix in (".tif", ".vrt", ".jp2", ".png"):
            try:
                found = rsisod.detect(path, model=red, threshold=0.8, resolution=coarser(path))
            except SceneError as error:
                refused[path.name] = str(error)
                continue
            assert found.is_valid.all(), path.name
            assert found.crs is None or (found.area_m2 > 0).all(), path.name
    assert list(refused) == ["landsat7_6band.tif"]
    assert "--bands" in refused["landsat7_6band.tif"]


def coarser(path):
    """Keep the one large scene quick."""
    return 1.0 if path.name == "autzen_stadium.tif" else None


@pytest.mark.parametrize(
    "name",
    [
        "bgrn_uint16.tif",
        "float32_nan.tif",
        "south_up.tif",
        "rotated30.tif",
        "us_feet.tif",
        "rgb.jp2",
        "worldfile.png",
    ],
)
def test_the_pond_in_any_form(real_rasters, pond, name):
    crs = POND_CRS if "worldfile" in name else None
    found = rsisod.detect(real_rasters / "formats" / f"made_pond_{name}", crs=crs)
    assert iou(found.to_crs(POND_CRS).union_all(), pond) >= 0.85


def test_the_pond_on_the_antimeridian_keeps_its_area(real_rasters, pond):
    found = rsisod.detect(real_rasters / "formats" / "made_pond_antimeridian.tif")
    assert found.area_m2.sum() == pytest.approx(pond.area, rel=0.01)


def test_the_pond_as_sentinel_2_stores_it(tmp_path, pond_file, pond):
    values, place = load(pond_file)
    path = write(tmp_path / "a.tif", values[:3].astype("uint16") * 12 + 1000, **place)
    assert iou(rsisod.detect(path).union_all(), pond) >= 0.85


@pytest.mark.parametrize(
    "keywords", [{"nodata": 0}, {}, {"compress": "jpeg"}], ids=["tagged", "untagged", "jpeg"]
)
def test_the_pond_inside_a_collar(tmp_path, pond_file, pond, keywords):
    values, place = load(pond_file)
    footprint = shapely.box(*rasterio.transform.array_bounds(*values.shape[1:], place["transform"]))
    place["transform"] @= Affine.translation(-150, -110)
    framed = np.pad(values[:3], [(0, 0), (110, 170), (150, 90)])
    found = rsisod.detect(write(tmp_path / "a.tif", framed, **place, **keywords))
    assert iou(found.union_all(), pond) >= 0.85
    assert found.within(footprint.buffer(-5)).all()


def test_the_lakes_in_four_files(tmp_path, real_rasters):
    lakes = real_rasters / "scenes" / "naip_prairie_lakes.tif"
    values, place = load(lakes)
    cut(values, tmp_path, [0, 350], [0, 471], nodata=0, **place)
    tiled = rsisod.detect(tmp_path)
    # The original has overviews, which the coarse passes read, so it agrees only closely.
    assert iou(rsisod.detect(lakes).union_all(), tiled.union_all()) > 0.93
    whole = rsisod.detect(write(tmp_path / "whole.tif", values, **place))
    assert len(whole) >= 3
    assert sorted(tiled.normalize().to_wkb()) == sorted(whole.normalize().to_wkb())


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (UTM, Affine(2, 0, 300_000, 0, -2, 5_000_000)),
        ("EPSG:4326", Affine(2e-5, 0, 10, 0, -2e-5, 60)),
        ("EPSG:3857", Affine(2, 0, 1_000_000, 0, -2, 8_400_000)),
        ("EPSG:2263", Affine(3, 0, 1_000_000, 0, -3, 200_000)),
    ],
)
def test_a_rectangle_has_its_true_area(tmp_path, red, crs, transform):
    values = np.zeros((3, 300, 400), "uint8")
    values[:, 70:190, 100:300] = 255
    found = rsisod.detect(
        write(tmp_path / "a.tif", values, crs=crs, transform=transform), model=red
    )
    corners = np.array([transform @ xy for xy in [(100, 70), (100, 190), (300, 190), (300, 70)]])
    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*corners.T)
    area, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)
    assert found.area_m2.tolist() == [pytest.approx(area, rel=0.005)]
    assert found.truncated.tolist() == [False]


@pytest.mark.parametrize(("dtype", "level"), [("uint8", 50), ("uint16", 1300)])
@pytest.mark.parametrize("kind", ["sea", "constant", "nodata"])
def test_nothing_is_found_in_nothing(tmp_path, kind, dtype, level):
    values = sea(level, 0.04 * level if kind == "sea" else 0, dtype, size=400) * (kind != "nodata")
    assert len(rsisod.detect(write(tmp_path / "a.tif", values, nodata=0))) == 0
