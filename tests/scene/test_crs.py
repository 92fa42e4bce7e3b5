"""Scenes whose CRS is in a .prj, is local or is missing, from the file to the measures."""

import json
import zipfile

import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from pyproj import CRS

import rsisod
from rsisod.errors import InputError, OutputError, SceneError
from rsisod.scene import ReadOptions, open_scene
from rsisod.scene.crs import sidecar_crs
from tests.scene.rasters import ORIGIN, UTM, write

PIXELS = np.full((3, 100, 120), 20, "uint8")
PIXELS[:, 10:30, 40:80] = 250
NAD83 = CRS(26917).to_wkt("WKT1_ESRI")
SITE = 'LOCAL_CS["Site",UNIT["{}",{}],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
METRES, FEET = SITE.format("metre", 1), SITE.format("foot", 0.3048)
TWO = Affine(2, 0, 0, 0, -2, 500)


@pytest.fixture
def detect(red):
    with rsisod.Detector(red) as detector:
        yield lambda scene, **options: detector.detect(scene, simplify=0, **options)


def picture(path, world=None):
    write(path, PIXELS, driver="PNG", crs=None, transform=None)
    if world:
        path.with_suffix(".pgw").write_text(f"2\n0\n0\n-2\n{world + 1}\n4199999\n")
    return path


def drawn(path, *bounds, crs=None):
    pyogrio.write_dataframe(geopandas.GeoDataFrame(geometry=[shapely.box(*bounds)], crs=crs), path)
    return path


@pytest.mark.parametrize(("name", "start"), [("a.prj", ""), ("a.PRJ", "\ufeff"), ("a.png.prj", "")])
def test_a_prj_beside_a_world_file_gives_the_crs_and_measures(tmp_path, detect, name, start):
    (tmp_path / name).write_text(start + NAD83, "utf-8")
    found = detect(picture(tmp_path / "a.png", 500_000), out=tmp_path / "a.gpkg")
    assert pyogrio.read_info(tmp_path / "a.gpkg", "objects")["crs"] == "EPSG:26917"
    assert found.area_m2.tolist() == pytest.approx([3200 / 0.9996**2])


def test_a_prj_in_a_zip_counts_and_tiles_in_two_zones_are_no_mosaic(tmp_path, detect):
    for name, west, code in ("a", 500_000, 26917), ("b", 500_240, 26918):
        picture(tmp_path / f"{name}.png", west)
        (tmp_path / f"{name}.prj").write_text(CRS(code).to_wkt("WKT1_ESRI"))
    assert detect(tmp_path).scene.tolist() == ["a.png", "b.png"]
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for file in tmp_path.glob("b.*"):
            archive.write(file, file.name)
    assert detect(f"/vsizip/{tmp_path}/all.zip/b.png").crs == 26918


def test_crs_takes_a_prj_file_whose_path_is_not_recorded(tmp_path, detect):
    scene, prj = picture(tmp_path / "a.png", 500_000), tmp_path / "zone.prj"
    prj.write_text(NAD83)
    (tmp_path / "a.prj").write_text("Projection UTM")
    with pytest.raises(SceneError, match=r"a\.prj gives no CRS .*--crs"):
        detect(scene)
    assert detect(scene, crs=prj).crs == 26917
    detect(scene, crs=str(prj), out=tmp_path / "a.gpkg")
    metadata = pyogrio.read_info(tmp_path / "a.gpkg", "objects")["layer_metadata"]
    assert json.loads(metadata["options"])["crs"] == "EPSG:26917"
    with pytest.raises(InputError, match=r"none\.prj gives no CRS"):
        detect(scene, crs="none.prj")


@pytest.mark.parametrize(
    ("crs", "transform", "metres", "bearing"),
    [(METRES, TWO, 2, 90), (FEET, TWO, 0.6096, 90), (METRES, TWO @ Affine.rotation(30), 2, 120)],
)
def test_a_local_crs_gives_measures(tmp_path, detect, crs, transform, metres, bearing):
    scene = write(tmp_path / "a.tif", PIXELS, crs=crs, transform=transform)
    area = 800 * metres**2
    (row,) = detect(scene, min_area=area - 1).itertuples()
    assert (row.area_m2, row.length_m, row.bearing) == pytest.approx((area, 40 * metres, bearing))
    assert detect(scene, min_area=area + 1).empty
    assert detect(scene, resolution=2 * metres).area_m2.tolist() == pytest.approx([area])
    assert detect(scene, pixel_size=3).area_m2.tolist() == pytest.approx([7200])


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.fgb", "a.parquet"])
def test_a_local_crs_is_kept_in_the_layer_and_the_raster(tmp_path, detect, name):
    scene = write(tmp_path / "a.tif", PIXELS, crs=METRES, transform=TWO)
    aoi = drawn(tmp_path / "aoi.gpkg", 0, 0, 120, 500, crs=METRES)
    detect(scene, aoi=aoi, out=tmp_path / name, saliency=tmp_path / "saliency.tif")
    read = geopandas.read_parquet if name == "a.parquet" else geopandas.read_file
    stored = read(tmp_path / name, **({"layer": "objects"} if name == "a.gpkg" else {}))
    for found in stored, rsisod.vectorize(tmp_path / "saliency.tif"):
        assert (found.crs.is_engineering, found.crs.name) == (True, "Site")
        assert found.total_bounds.tolist() == [80, 440, 120, 480]
        assert found.area_m2.tolist() == [1600]


def test_a_local_crs_has_no_place_on_the_earth(tmp_path, detect):
    scene = write(tmp_path / "a.tif", PIXELS, crs=METRES, transform=TWO)
    with pytest.raises(OutputError, match="no CRS on the Earth"):
        detect(scene, out=tmp_path / "a.geojson")
    with pytest.raises(SceneError, match="cannot be placed"):
        detect(scene, aoi=drawn(tmp_path / "a.gpkg", 0, 0, 9, 9, crs=4326))
    with pytest.warns(UserWarning, match="a.tif has a local CRS, unlike the first scene"):
        assert len(detect([write(tmp_path / "b.tif", PIXELS), scene])) == 1


def test_a_local_crs_without_a_unit_counts_as_none(tmp_path):
    scene = tmp_path / "a.tif"
    # A pixel scale, a tie point, and GeoTIFF keys that hold nothing but a citation.
    keys = (1, 1, 0, 2, 1025, 0, 1, 1, 1026, 34737, 5, 0)
    tags = {33550: (2.0, 2.0, 0.0), 33922: (0.0,) * 4 + (500.0, 0.0), 34735: keys, 34737: "Scan|"}
    Image.fromarray(PIXELS[0]).save(scene, tiffinfo=tags)
    with rasterio.open(scene) as dataset:
        assert dataset.crs.to_wkt().startswith("LOCAL_CS")
    with open_scene(scene) as opened:
        assert (opened.georef.crs, opened.georef.resolution) == (None, None)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize(("crs", "ys"), [(None, (10, 30)), ("qgis", (-30, -10))])
@pytest.mark.parametrize("aoi", [(-5, -20, 60, 110), (-5, -110, 60, 20)], ids=["rows", "QGIS"])
def test_a_plain_picture_takes_an_aoi_with_y_up_or_down(tmp_path, detect, crs, ys, aoi):
    options = {"aoi": drawn(tmp_path / "a.gpkg", *aoi), "saliency": tmp_path / "saliency.tif"}
    found = detect(picture(tmp_path / "a.png"), crs=crs, **options)
    for each in found, rsisod.vectorize(options["saliency"]):
        assert (each.crs, each.total_bounds.tolist()) == (None, [40, ys[0], 60, ys[1]])


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_labels_drawn_in_qgis_lie_on_a_plain_picture(tmp_path, detect):
    pytest.importorskip("torchgeo")
    from rsisod.datasets import open_labelled

    scene, labels = picture(tmp_path / "a.png"), drawn(tmp_path / "a.gpkg", 40, -30, 80, -10)
    for crs in None, "qgis":
        (labelled,) = open_labelled([scene], labels, ReadOptions(crs=crs))
        assert labelled.objects[0].bounds == (40, 10, 80, 30)
    detect(scene, crs="qgis", out=tmp_path / "found.gpkg")
    assert rsisod.evaluate(objects=tmp_path / "found.gpkg", truth=labels)["iou"] == 1


def test_crs_qgis_is_only_for_plain_pictures(tmp_path, detect):
    with pytest.raises(SceneError, match="coordinates of its own"):
        detect(write(tmp_path / "a.tif", PIXELS), crs="qgis")


def test_a_coordinate_that_is_not_finite_names_its_cause(tmp_path, detect):
    with pytest.raises(SceneError, match="georeference has a number that is not finite"):
        detect(write(tmp_path / "nan.tif", PIXELS, transform=Affine(1, 0, np.nan, 0, -1, 0)))
    gridded = "+proj=utm +zone=33 +ellps=bessel +nadgrids=absent.gsb"
    bounds = *(ORIGIN @ (0, 100)), *(ORIGIN @ (120, 0))
    frame = geopandas.GeoDataFrame(geometry=[shapely.box(*bounds)], crs=gridded)
    frame.to_parquet(tmp_path / "a.parquet")
    with pytest.raises(SceneError, match=r"have no place in .*\(.*(File not found|No operation)"):
        detect(write(tmp_path / "a.tif", PIXELS), aoi=tmp_path / "a.parquet")
    truth = drawn(tmp_path / "truth.gpkg", 1e9, 0, 2e9, 1, crs=UTM)
    with pytest.raises(InputError, match=r"truth\.gpkg: coordinates .* have no place in .*domain"):
        rsisod.evaluate(objects=drawn(tmp_path / "found.gpkg", *bounds, crs=UTM), truth=truth)


def test_a_prj_is_looked_for_only_beside_the_file(monkeypatch):
    asked = []
    monkeypatch.setattr("rsisod.scene.crs.read_prj", asked.append)
    for path in ("", "/download"):
        sidecar_crs(f"/vsicurl/https://user:hunter2@example.invalid{path}")
    assert asked == ["/vsicurl/https://user:hunter2@example.invalid/download.prj"]


def test_tiles_with_unreadable_prj_files_are_joined_under_a_given_crs(tmp_path, detect):
    for name, left in [("a", 500_000), ("b", 500_240)]:
        picture(tmp_path / f"{name}.png", left).with_suffix(".prj").write_text("Projection UTM")
    with pytest.raises(SceneError, match=r"a\.prj gives no CRS"):
        open_scene(tmp_path)
    assert set(detect(tmp_path, crs=UTM).scene) == {"a.png and 1 more"}
