"""The bundled models, with default options, as a newcomer meets them."""

import numpy as np
import pytest
import rasterio
import shapely
import torch
from affine import Affine

import rsisod
from rsisod.inference import load_runtime
from rsisod.models.file import read_model
from rsisod.models.locate import BUNDLED
from rsisod.scene import open_scene
from rsisod.training.config import read_settings
from tests.inference.helpers import UTM, blobs, write_scene


def test_the_bundle_is_small():
    assert sum(file.stat().st_size for file in BUNDLED["alnet-lite"].parent.iterdir()) <= 21e6


@pytest.mark.parametrize("model", ["alnet-objects", "alnet-lite"])
@pytest.mark.parametrize("window", [None, 224])
def test_onnx_runtime_and_torch_agree(sample_tiles, model, window):
    runtime = load_runtime(model, device="cpu", window=window)
    side = runtime.info.window
    with open_scene(sample_tiles / "rotterdam_tanks.tif") as scene:
        rgb = np.pad(scene.read(scene.region).rgb, [(0, 0), (side, 0), (side, 0)], "symmetric")
    image = rgb[None, :, -side:, -side:].copy()
    with torch.no_grad():
        expected = read_model(BUNDLED[model])[0](torch.from_numpy(image) / 255).sigmoid().numpy()
    assert expected.max() > 0.5
    np.testing.assert_allclose(runtime.predict(image), expected, atol=4e-3)


def classes_at(found, path, *pixels):
    with rasterio.open(path) as tile:
        points = [shapely.Point(tile.transform @ pixel) for pixel in pixels]
    return [found["class"][found.contains(point)].tolist() for point in points]


@pytest.mark.parametrize(("model", "name"), [("alnet-objects", "tank"), ("alnet-lite", "other")])
def test_the_two_large_tanks_are_found_and_measured(sample_tiles, model, name):
    path = sample_tiles / "rotterdam_tanks.tif"
    found = rsisod.detect(path, model=model, device="cpu", min_area=600)
    assert classes_at(found, path, (440, 312), (542, 291)) == [[name]] * 2
    large = found[found["class"] == name].nlargest(2, "area_m2")
    # A roof is 35 m across and 960 m², and the 13 m of wall that shows beside it adds 460 m².
    assert large.width_m.tolist() == pytest.approx([35] * 2, rel=0.12)
    assert large.area_m2.between(0.85 * 960, 1.1 * 1420).all()


def test_the_default_names_the_moored_ships_and_leaves_the_harbour_out(sample_tiles):
    path = sample_tiles / "rotterdam_ships.tif"
    found = rsisod.detect(path, device="cpu")
    assert classes_at(found, path, (125, 195), (320, 250), (400, 60)) == [["ship"], ["ship"], []]


def test_the_default_finds_a_reservoir_whole_and_not_the_land_beside_it(
    sample_tiles,
):
    path = sample_tiles / "itaipu_reservoir.tif"
    found = rsisod.detect(path, device="cpu")
    pixels = (1250, 550), (1100, 850), (900, 1100), (400, 1500), (1560, 1030), (1500, 1780)
    assert classes_at(found, path, *pixels) == [["water"]] * 3 + [[]] * 3
    assert classes_at(found.nlargest(1, "area_m2"), path, *pixels[:3]) == [["water"]] * 3


def test_the_default_has_the_detection_defaults_of_its_recipe():
    info = rsisod.Detector(device="cpu").info
    defaults = read_settings("alnet-objects")["detection"]
    assert info.window == defaults.pop("window")
    assert info == info.with_defaults(defaults)
    channels = {channel.name: channel for channel in info.channels}
    assert [name for name, channel in channels.items() if channel.on_request] == ["vehicle"]
    assert channels["aircraft"].symmetric
    assert channels["aircraft"].lengths[1] < 400
    assert {"name": "iSAID", "terms": "CC BY-NC 4.0"} in info.provenance["sources"]


def test_a_drone_picture_needs_no_resolution(tmp_path):
    scene = write_scene(tmp_path / "drone.tif", blobs(400, 400), UTM @ Affine.scale(0.04))
    assert rsisod.Detector(device="cpu").predict(scene).georef.resolution == pytest.approx(
        0.16, rel=0.01
    )


def test_a_pond_is_water_without_its_dam(real_rasters):
    path = real_rasters / "scenes" / "naip_virginia_pond.tif"
    found = rsisod.detect(path, device="cpu")
    with rasterio.open(path) as scene:
        pond, dam = (np.multiply(at, scene.shape[::-1]) for at in [(0.44, 0.45), (0.4, 0.2)])
    assert classes_at(found, path, tuple(pond), tuple(dam)) == [["water"], []]


def test_a_jet_is_measured_along_its_fuselage(real_rasters):
    found = rsisod.detect(real_rasters / "scenes" / "naip_milwaukee_aircraft.tif", device="cpu")
    assert found["class"].tolist() == ["aircraft"]
    assert found.bearing[0] == pytest.approx(99, abs=8)
