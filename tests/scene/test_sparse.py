"""Scenes far too large to decode, with imagery in one small place."""

from unittest import mock

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from rasterio.windows import Window

import rsisod
from rsisod.scene import ReadOptions, open_scene
from rsisod.scene.raster import Raster
from tests.inference.helpers import assert_same_objects
from tests.onnx_models import colours_model, red_model
from tests.scene.rasters import ORIGIN, UTM, difference, photo, read, write

SIDE = 100_000
PLACE = Window(51_000, 51_000, 400, 300)


def sparse(path, values, **keywords):
    size = {"width": SIDE, "height": SIDE, "count": 3, "dtype": values.dtype}
    layout = {"tiled": True, "sparse_ok": True, "blockxsize": 512, "blockysize": 512}
    with rasterio.open(path, "w", crs=UTM, transform=ORIGIN, **size, **layout, **keywords) as out:
        out.write(values, window=PLACE)
    return path


@pytest.fixture
def aoi(tmp_path):
    box = shapely.box(*ORIGIN @ (50_900, 51_400), *ORIGIN @ (51_500, 50_900))
    geopandas.GeoSeries([box], crs=UTM).to_file(tmp_path / "aoi.fgb")
    return tmp_path / "aoi.fgb"


def decoded_pixels(spy):
    return sum(call.args[1].width * call.args[1].height for call in spy.call_args_list)


@pytest.fixture
def reads():
    with mock.patch.object(Raster, "read", autospec=True, side_effect=Raster.read) as spy:
        yield spy


def test_opening_reports_progress_and_can_be_stopped(tmp_path, reads):
    class Impatient(rsisod.Reporter):
        def progress(self, stage, done, total):
            assert (stage, done, total) == ("Opening", 1, 625)
            raise KeyboardInterrupt

    path = sparse(tmp_path / "a.tif", photo(300, 400))
    with pytest.raises(KeyboardInterrupt):
        rsisod.detect(path, model=red_model(tmp_path / "m.onnx"), reporter=Impatient())
    assert decoded_pixels(reads) < 2e7


@pytest.mark.parametrize(("dtype", "nodata"), [("uint8", None), ("uint16", None), ("uint16", 0)])
def test_with_an_aoi_only_its_surroundings_are_decoded(tmp_path, aoi, reads, dtype, nodata):
    values = photo(300, 400).astype(dtype) * (13 if dtype == "uint16" else 1)
    path = sparse(tmp_path / "a.tif", values, nodata=nodata)
    with open_scene(path, ReadOptions(aoi=aoi)) as scene:
        assert decoded_pixels(reads) < 3e7
        rgb, valid = scene.read(scene.region)
        assert not scene.read(Window(0, 0, 64, 64)).valid.any()
    assert np.array_equal(valid, np.pad(np.ones((300, 400), bool), 100))
    assert difference(rgb[:, 100:-100, 100:-100], read(write(tmp_path / "b.tif", values)).rgb) < 1


def test_the_saliency_raster_of_an_aoi_holds_its_tiles_and_gives_the_same_objects(tmp_path, aoi):
    values = photo(300, 400) // 2
    values[0, 100:200, 150:250] = 250
    model = colours_model(tmp_path / "m.onnx", ["a", "b", "c"], scales=(1, 4), fusion="objects")
    scene, saved = sparse(tmp_path / "a.tif", values), tmp_path / "saliency.tif"
    found = rsisod.detect(scene, model=model, aoi=aoi, saliency=saved)
    assert found.total_bounds.tolist() == [*ORIGIN @ (51_150, 51_200), *ORIGIN @ (51_250, 51_100)]
    with rasterio.open(saved) as raster:
        assert raster.shape == (1024, 1024)
        assert next(raster.sample([ORIGIN @ (51_200, 51_150)]))[0] == pytest.approx(250 / 255)
    assert_same_objects(rsisod.vectorize(saved), found)
