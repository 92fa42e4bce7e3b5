import pickle

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from PIL import Image

import rsisod
from rsisod.errors import OutputError, SceneError
from rsisod.scene import find_sources, open_scene
from tests.onnx_models import red_model
from tests.scene.rasters import ORIGIN, difference, photo, read, write

S2 = "T33UUP_20240601T100559"
L8 = "LC08_L2SP_192026_20240601_20240610_02_T1"
L5 = "LT05_L1TP_192026_19950601_20200912_02_T1"
INFRARED = photo(seed=9)[:1]
PLAIN = {"crs": None, "transform": None}


def wide(values):
    """8-bit levels in 16 bits, which are read back exactly."""
    return values.astype("uint16") * 16


def picture(seed=0):
    values = photo(seed=seed)
    values[:, 60, 80] = 250
    return values


def write_bands(folder, pattern, codes, values=None, **keywords):
    """Write red, green and blue under the first three codes, and infrared under the rest."""
    bands = [*(picture() if values is None else values)[:, None], *[INFRARED] * 9]
    return [
        write(folder / pattern.format(code), wide(band), **keywords)
        for code, band in zip(codes.split(), bands, strict=False)
    ]


def names(*paths):
    return [source.name for source in find_sources(paths)]


@pytest.mark.parametrize(
    ("pattern", "codes", "name"),
    [
        (S2 + "_{}_10m.tif", "B04 B03 B02 B08", S2),
        ("{}.tif", "B04 B03 B02 B01 B8A B12", "bands"),
        (L8 + "_SR_{}.TIF", "B4 B3 B2 B1 B5", L8),
        (L5 + "_{}.TIF", "B3 B2 B1 B4 B5", L5),
        (
            "LE07_L1TP_192026_20020601_{}.TIF",
            "B3 B2 B1 B4 B6_VCID_1",
            "LE07_L1TP_192026_20020601",
        ),
        ("LT51920261995152XXX01_sr_{}.tif", "band3 band2 band1 band4", "LT51920261995152XXX01"),
        (
            "HLS.L30.T33UUP.2024153T100559.v2.0.{}.tif",
            "B04 B03 B02 B01 B05",
            "HLS.L30.T33UUP.2024153T100559.v2.0",
        ),
        ("green_bay_{}.tif", "red green blue nir red_edge", "green_bay"),
        ("export.{}.tif", "B4 B3 B2", "export"),
        ("site_{}.tif", "b3_red b2_green b1_blue b4_nir", "site"),
        ("{}_site.tif", "Red-B4 Green-B3 Blue-B2", "site"),
        ("S2_{}_red_sea.tif", "B04 B03 B02", "S2_red_sea"),
    ],
)
def test_one_file_a_band_is_one_scene(tmp_path, pattern, codes, name):
    files = write_bands(tmp_path / "bands", pattern, codes)
    for given in ([tmp_path / "bands"], files):
        (source,) = find_sources(given)
        assert (source.name, set(source.files)) == (name, set(files))
        with open_scene(source) as scene:
            assert scene.georef.transform == ORIGIN
            copy = pickle.loads(pickle.dumps(scene))
            assert np.array_equal(copy.read(scene.region).rgb, picture())


def test_bands_go_by_the_sensors_numbers(tmp_path):
    write_bands(tmp_path, S2 + "_{}.tif", "B04 B03 B02 B08")
    assert np.array_equal(read(tmp_path, bands=(8, 4, 3)).rgb, [*INFRARED, *picture()[:2]])


def test_the_finest_of_several_resolutions_is_read(tmp_path):
    write_bands(tmp_path, S2 + "_{}_10m.tif", "B04 B03 B02")
    coarse = {"transform": ORIGIN @ Affine.scale(2)}
    for code in ("B04", "B03", "B02", "B11"):
        write(tmp_path / f"{S2}_{code}_20m.tif", wide(INFRARED[:, ::2, ::2]), **coarse)
    assert np.array_equal(read(tmp_path).rgb, picture())
    enlarged = INFRARED[0, ::2, ::2].repeat(2, 0).repeat(2, 1)
    assert np.array_equal(read(tmp_path, bands=(11, 4, 3)).rgb[0], enlarged)
    assert find_sources([tmp_path])[0].passed_over == tuple(f"{S2}_B0{n}_20m.tif" for n in "234")


def test_the_tiles_of_a_day_are_a_mosaic_and_days_stay_apart(tmp_path):
    for day, tile, left in [(1, "P", 0), (1, "Q", 80), (6, "P", 0), (6, "Q", 80), (9, "R", 160)]:
        write_bands(
            tmp_path,
            f"T33UU{tile}_2024060{day}T100559_{{}}.tif",
            "B04 B03 B02",
            picture(day)[:, :, left % 160 :][:, :, :80],
            transform=ORIGIN @ Affine.translation(left, 0),
        )
    first, second, third = find_sources([tmp_path])
    assert np.array_equal(read(first).rgb, picture(1))
    assert np.array_equal(read(second).rgb, picture(6))
    assert third.name == "T33UUR_20240609T100559"


@pytest.mark.parametrize(
    ("pattern", "codes", "gone"),
    [
        (S2 + "_{}_10m.tif", "B04 B03 B08", S2 + "_B02_10m.tif"),
        (L5 + "_{}.TIF", "B3 B1", L5 + "_B2.TIF"),
        ("site_{}.tif", "green blue", "site_red.tif"),
    ],
)
def test_a_missing_band_file_is_named(tmp_path, pattern, codes, gone):
    write_bands(tmp_path, pattern, codes)
    with pytest.raises(SceneError, match=f"{gone} is missing"):
        open_scene(tmp_path)


def test_a_band_that_one_tile_lacks_is_an_error(tmp_path):
    write_bands(tmp_path, S2 + "_{}.tif", "B04 B03 B02 B08")
    beside = ORIGIN @ Affine.translation(160, 0)
    write_bands(tmp_path, S2.replace("P", "Q") + "_{}.tif", "B04 B03 B02", transform=beside)
    with pytest.raises(SceneError, match=r"T33UUQ_\w+_B08\.tif is missing"):
        read(tmp_path, bands=(8, 4, 3))


def test_a_damaged_band_file_matters_only_if_it_is_read(tmp_path):
    red, _, _, infrared = write_bands(tmp_path, S2 + "_{}.tif", "B04 B03 B02 B08")
    infrared.write_bytes(b"")
    assert np.array_equal(read(tmp_path).rgb, picture())
    red.write_bytes(red.read_bytes()[:9000])
    with pytest.raises(SceneError, match=r"B04\.tif is truncated"):
        open_scene(tmp_path)


@pytest.mark.usefixtures("another_vrt")
def test_a_band_file_that_vanishes_is_an_error(tmp_path):
    files = write_bands(tmp_path, S2 + "_{}.tif", "B04 B03 B02")
    scene = open_scene(tmp_path)
    scene.close()
    files[1].unlink()
    for _ in range(2):
        with pytest.raises(SceneError, match=r"missing.*B03\.tif"):
            scene.read(scene.region)
    write(files[1], wide(picture()[1:2]))
    assert np.array_equal(scene.read(scene.region).rgb, picture())


@pytest.mark.parametrize(
    ("pattern", "codes"), [("site_{}.tif", "red green nir"), ("LM05_L1TP_{}.TIF", "B2 B1 B3 B4")]
)
def test_a_camera_without_blue(tmp_path, pattern, codes):
    write_bands(tmp_path, pattern, codes)
    with open_scene(tmp_path) as scene:
        assert np.array_equal(scene.read(scene.region).rgb, picture()[[0, 1, 1]])
        assert "no blue band" in scene.describe()


def test_one_band_is_grey_unless_the_others_should_be_there(tmp_path):
    (alone,) = write_bands(tmp_path, S2 + "_{}.tif", "B04")
    assert np.array_equal(read(tmp_path).rgb, picture()[[0, 0, 0]])
    write_bands(tmp_path, L5 + "_{}.TIF", "B3 B2 B1")
    assert np.array_equal(read(alone).rgb, picture()[[0, 0, 0]])
    with pytest.raises(SceneError, match=r"B03\.tif is missing"):
        open_scene(find_sources([tmp_path])[1])


def test_names_alone_make_no_stack(tmp_path):
    for place, name in enumerate(["sheet_B2", "sheet_B3", "sheet_B4", "red_lake", "green_lake"]):
        write(
            tmp_path / f"{name}.tif",
            INFRARED,
            transform=ORIGIN @ Affine.translation(0, 200 * place),
        )
    for name in ("car_red", "car_green", "car_blue"):
        write(tmp_path / f"{name}.png", photo(), driver="PNG", **PLAIN)
    assert len(names(tmp_path)) == 8


def test_plots_that_are_called_b1_and_b2_keep_their_own_bands(tmp_path):
    for plot in (1, 2):
        write_bands(tmp_path, f"plot_B{plot}_{{}}.tif", "red green blue", picture(plot))
    assert names(tmp_path) == ["plot_B1", "plot_B2"]
    assert np.array_equal(read(find_sources([tmp_path])[1]).rgb, picture(2))


def test_grey_sheets_are_no_bands_if_one_has_a_copy_or_is_damaged(tmp_path):
    write(tmp_path / "sheet_B1.tif", INFRARED)
    far = write(tmp_path / "sheet_B2.tif", INFRARED, transform=ORIGIN @ Affine.translation(0, 200))
    copy = write(tmp_path / "sheet_B1.png", INFRARED, driver="PNG")
    assert names(tmp_path) == ["sheet_B1.tif", "sheet_B2.tif"]
    copy.unlink()
    far.write_bytes(b"")
    assert names(tmp_path) == ["sheet_B1.tif", "sheet_B2.tif"]


def test_palette_pictures_are_no_bands(tmp_path):
    for colour in ("green", "red"):
        Image.fromarray(np.moveaxis(photo(), 0, 2)).quantize().save(tmp_path / f"{colour}_lake.png")
    assert names(tmp_path) == ["green_lake.png", "red_lake.png"]


def test_a_pixel_needs_data_in_every_band(tmp_path):
    values = picture()
    values[0, :, :5], values[2, :, :8] = 0, 0
    write_bands(tmp_path, L8 + "_SR_{}.TIF", "B4 B3 B2", values)
    assert np.array_equal(read(tmp_path).valid, np.broadcast_to(np.arange(160) >= 8, (120, 160)))


def test_drone_bands_with_alpha_and_slightly_different_extents(tmp_path):
    inside = np.broadcast_to(np.arange(160) < 130, (120, 160))
    for top, (colour, band) in enumerate(zip(["red", "green", "blue"], photo(), strict=True)):
        values = np.stack([band, inside * np.uint8(255)])[:, top:]
        transform = ORIGIN @ Affine.translation(0, top)
        write(tmp_path / f"site_{colour}.tif", values, transform=transform, alpha="yes")
    with open_scene(tmp_path) as scene:
        assert scene.georef.transform == ORIGIN @ Affine.translation(0, 2)
        assert np.array_equal(scene.read(scene.region).rgb, (photo() * inside)[:, 2:])


def test_landsat_gains_come_from_the_mtl(tmp_path):
    gains = {3: 1.0, 2: 1.5, 1: 2.0}
    for (number, gain), band in zip(gains.items(), photo(), strict=True):
        write(tmp_path / f"{L5}_B{number}.TIF", np.rint(band[None] / gain).astype("uint8"))
    lines = [f"REFLECTANCE_MULT_BAND_{n} = {gain / 1000}" for n, gain in gains.items()]
    lines += [f"REFLECTANCE_ADD_BAND_{n} = 0" for n in gains]
    text = "\n".join(["GROUP = RESCALING", *lines, "END_GROUP = RESCALING", "END"])
    (tmp_path / f"{L5}_MTL.txt").write_text(text)
    even = write(tmp_path / "even" / "a.tif", photo() * np.float32(1.001))
    assert difference(read(tmp_path).rgb, read(even).rgb) < 2


def test_what_comes_with_band_files_is_no_scene(tmp_path):
    write_bands(tmp_path, L8 + "_SR_{}.TIF", "B4 B3 B2")
    write_bands(tmp_path, L8 + "_{}.TIF", "QA_PIXEL SR_QA_AEROSOL ST_ATRAN ST_B10")
    write(tmp_path / f"{L8}_thumb_small.jpeg", photo(30, 40), driver="JPEG", **PLAIN)
    write_bands(tmp_path, S2 + "_{}_10m.tif", "B04 B03 B02 AOT")
    write(tmp_path / f"{S2}_TCI_10m.tif", photo())
    write(tmp_path / f"{S2}_SCL_20m.tif", INFRARED[:, ::2, ::2], transform=ORIGIN @ Affine.scale(2))
    write(tmp_path / "other.tif", photo())
    landsat, sentinel, other = sorted(find_sources([tmp_path]), key=lambda source: source.name)
    assert (landsat.name, sentinel.name, other.name) == (L8, S2, "other.tif")
    assert len(landsat.passed_over) == 4
    with open_scene(sentinel) as scene:
        assert f"passed over: {S2}_AOT_10m.tif, {S2}_SCL_20m.tif, {S2}_TCI" in scene.describe()


@pytest.mark.parametrize(
    ("files", "scenes"),
    [
        ("x_3B_AnalyticMS_SR_clip:4 x_3B_udm2_clip:8 x_3B_Visual_clip:3", "x_3B_Visual_clip"),
        ("x-ms:4 x-pan:1 x-clouds:1", "x-ms"),
        ("odm_orthophoto:3 dsm:1 dtm:1", "odm_orthophoto"),
        ("site:3 site_mask:1 site_preview:3", "site"),
        ("site_rgb_2019:3 site_rgb_2021:3", "site_rgb_2019 site_rgb_2021"),
        ("scl_2019:3 scl_2021:3", "scl_2019 scl_2021"),
        ("site:3 site_1950:1", "site site_1950"),
        ("site:3 site_clouds:3", "site site_clouds"),
        ("browse_island_2019:3 reef_2021:3", "browse_island_2019 reef_2021"),
    ],
)
def test_what_comes_with_a_scene_in_one_file(tmp_path, files, scenes):
    for name, count in (file.split(":") for file in files.split()):
        write(tmp_path / f"{name}.tif", INFRARED.repeat(int(count), 0), photometric="minisblack")
    assert sorted(names(tmp_path)) == [f"{name}.tif" for name in scenes.split()]


def test_a_second_rendering_that_is_named_is_a_scene(tmp_path):
    files = write(tmp_path / "a.tif", photo()), write(tmp_path / "a.png", photo(), driver="PNG")
    assert (names(tmp_path), names(*files)) == (["a.tif"], ["a.tif", "a.png"])


def test_a_vrt_stands_for_its_band_files(tmp_path):
    red, *_ = write_bands(tmp_path, S2 + "_{}.tif", "B04 B03 B02")
    rasterio.shutil.copy(red, tmp_path / "mine.vrt", driver="VRT")
    assert names(tmp_path) == ["mine.vrt"]


def test_overviews_of_band_files_are_read(tmp_path):
    large = photo(512, 512)
    for colour, band in zip(["red", "green", "blue"], large, strict=True):
        write(tmp_path / f"{colour}.tif", band[None], driver="COG", blocksize=128)
    with open_scene(tmp_path, rsisod.scene.ReadOptions(resolution=8)) as scene:
        assert scene._rendering.raster.overview == 1
        means = large.reshape(3, 64, 8, 64, 8).mean(axis=(2, 4))
        assert difference(scene.read(scene.region).rgb, means) < 1


def test_detection_finds_an_object_once_and_overwrites_no_file_of_the_scene(tmp_path):
    values = np.full((3, 120, 160), 60, "uint8")
    values[0, 40:60, 50:80] = 250
    files = write_bands(tmp_path, S2 + "_{}.tif", "B04 B03 B02 B08 SCL", values)
    options = {"model": red_model(tmp_path / "red.onnx"), "overwrite": True}
    for _ in range(2):  # Our own raster does not become a part of the scene.
        found = rsisod.detect(tmp_path, saliency=tmp_path / f"{S2}_saliency.tif", **options)
        assert (found.scene.tolist(), found.area.round(-1).tolist()) == ([S2], [600])
    for file in files:
        with pytest.raises(OutputError, match="also an input"):
            rsisod.detect(tmp_path, saliency=file, **options)


def test_training_reads_band_files_as_detection_does(tmp_path):
    pytest.importorskip("torchgeo")
    from rsisod.datasets.scene_labels import open_labelled

    write_bands(tmp_path / "bands", S2 + "_{}.tif", "B04 B03 B02 SCL")
    mask = np.zeros((1, 120, 160), "uint8")
    mask[:, 40:60, 50:80] = 1
    (labelled,) = open_labelled([tmp_path / "bands"], write(tmp_path / "mask.tif", mask))
    assert np.array_equal(labelled.scene.read(labelled.scene.region).rgb, picture())
    assert [shape.area for shape in labelled.objects] == [600]


def test_the_fingerprint_follows_every_band_file(tmp_path):
    files = write_bands(tmp_path, S2 + "_{}.tif", "B04 B03 B02")
    before = open_scene(tmp_path).fingerprint()
    assert open_scene(tmp_path).fingerprint() == before
    write(files[2], wide(picture()[2:, ::-1]))
    assert open_scene(tmp_path).fingerprint() != before
