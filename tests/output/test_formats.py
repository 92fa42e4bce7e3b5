import json
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from pyarrow import parquet
from pyproj import Geod

from rsisod.errors import OutputError, SceneError
from rsisod.output.writer import check_output
from rsisod.vector import Objects
from tests.vector.helpers import (
    contents,
    file_size_limit,
    grid,
    objects_of,
    two_objects,
    write,
    writer_for,
)

EXTENSIONS = [".gpkg", ".geojson", ".parquet", ".fgb", ".shp"]
COLUMNS = [
    "class",
    "score",
    "score_max",
    "area_m2",
    "perim_m",
    "length_m",
    "width_m",
    "bearing",
    "truncated",
    "scene",
    "geometry",
]
pytestmark = pytest.mark.filterwarnings("ignore:More than one layer")
every_format = pytest.mark.parametrize("extension", EXTENSIONS)


def read(path):
    frame = gpd.read_parquet(path) if path.suffix == ".parquet" else gpd.read_file(path)
    return frame.sort_values("score", ignore_index=True) if len(frame) else frame


@every_format
def test_every_format_reads_back(tmp_path, extension):
    objects = two_objects(name='Zürich 東京 "o\'clock" ' + "x" * 100 + ".tif")
    expected = objects.to_frame()
    frame = read(write(tmp_path / f"résultat [1] 'a'{extension}", objects))
    assert list(frame.columns) == COLUMNS
    assert frame.crs.to_epsg() == (4326 if extension == ".geojson" else 32633)
    assert frame.to_crs(32633).hausdorff_distance(expected).max() < 1e-6
    np.testing.assert_allclose(frame[COLUMNS[1:8]], expected[COLUMNS[1:8]], atol=1e-9)
    assert frame.truncated.tolist() == [False, True]
    assert frame.scene.tolist() == expected.scene.tolist()
    assert not [name for name in contents(tmp_path) if name.startswith(".")]


@every_format
def test_no_objects_give_an_empty_layer(tmp_path, extension):
    frame = read(write(tmp_path / f"out{extension}", Objects.empty(grid((1, 1)))))
    assert len(frame) == 0
    if extension != ".geojson":
        assert (list(frame.columns), frame.crs.to_epsg()) == (COLUMNS, 32633)


@pytest.mark.parametrize("extension", [".gpkg", ".parquet", ".fgb", ".shp"])
@pytest.mark.parametrize("crs", [None, "+proj=laea +lat_0=12 +lon_0=34", "+proj=eqearth"])
def test_no_crs_or_one_without_a_code(tmp_path, extension, crs):
    objects = two_objects(crs=crs)
    frame = read(write(tmp_path / f"out{extension}", objects))
    if crs is None:
        assert frame.crs is None
        assert frame.area_m2.isna().all()
    else:
        assert frame.to_crs(4326).total_bounds == pytest.approx(
            objects.to_frame().to_crs(4326).total_bounds, abs=1e-9
        )


def test_geojson_needs_a_crs(tmp_path):
    with pytest.raises(OutputError, match="--crs"):
        write(tmp_path / "out.geojson", two_objects(crs=None))
    assert contents(tmp_path) == {}


def geojson_geometries(path):
    document = json.loads(path.read_text(encoding="utf-8"))
    assert "crs" not in document
    geometries = [shapely.geometry.shape(feature["geometry"]) for feature in document["features"]]
    for polygon in shapely.get_parts(geometries):
        assert polygon.exterior.is_ccw
        assert not any(hole.is_ccw for hole in polygon.interiors)
    assert shapely.is_valid(geometries).all()
    assert (np.abs(shapely.get_coordinates(geometries)) <= (180, 90)).all()
    return geometries


@pytest.mark.parametrize(
    ("crs", "transform", "parts"),
    [
        ("EPSG:32633", Affine(1, 0, 5e5, 0, -1, 5e6), [1, 1]),
        ("EPSG:32633", Affine(1, 0, 5e5, 0, 1, 5e6), [1, 1]),
        ("EPSG:32760", Affine(10, 0, 819_300, 0, -10, 8_118_000), [2, 1]),
        ("EPSG:32760", Affine(10, 0, 819_380, 0, -10, 8_118_000), [2, 1]),
        ("EPSG:4326", Affine(1e-4, 0, 179.9985, 0, -1e-4, -17), [2, 1]),
        ("EPSG:4326", Affine(1e-4, 0, -180.0015, 0, -1e-4, -17), [2, 1]),
        ("EPSG:3031", Affine(2e4, 0, -3.1e5, 0, -2e4, 2.9e5), [1, 1]),
        ("EPSG:3031", Affine(2e4, 0, -1.5e5, 0, -2e4, 1.5e5), [1, 1]),
    ],
    ids=["north up", "south up", "hole cut", "hole whole", "east", "west", "round pole", "on pole"],
)
def test_geojson_follows_rfc_7946(tmp_path, crs, transform, parts):
    objects = two_objects(crs=crs, transform=transform)
    geometries = geojson_geometries(write(tmp_path / "out.geojson", objects))
    assert shapely.get_num_geometries(geometries).tolist() == parts
    geod = Geod(ellps="WGS84")
    areas = [geod.geometry_area_perimeter(each.segmentize(1))[0] for each in geometries]
    assert areas == pytest.approx(objects.columns["area_m2"], rel=0.001)


def test_geojson_of_the_whole_globe_is_not_torn(tmp_path):
    band = objects_of(np.ones((10, 360)), "EPSG:4326", Affine(1, 0, 0, 0, -1, 10))
    (geometry,) = geojson_geometries(write(tmp_path / "out.geojson", band))
    assert geometry.equals(shapely.box(-180, 0, 180, 10))


def test_metadata_is_stored(tmp_path):
    metadata = {"model": "a<b>&'é\"", "version": "1"}
    for extension in (".gpkg", ".fgb"):
        path = write(tmp_path / f"out{extension}", two_objects(), metadata=metadata)
        assert pyogrio.read_info(path)["layer_metadata"] == metadata
    path = write(tmp_path / "out.parquet", two_objects(), metadata=metadata)
    assert parquet.read_schema(path).metadata[b"model"].decode() == metadata["model"]


def test_rows_come_scene_by_scene_in_reading_order(tmp_path):
    with writer_for(tmp_path / "out.gpkg") as writer:
        for name in ("z.tif", "a.tif"):
            writer.write(two_objects(name=name)[np.array([1, 0])])
    frame = gpd.read_file(tmp_path / "out.gpkg")
    assert frame.scene.tolist() == ["z.tif", "z.tif", "a.tif", "a.tif"]
    assert frame.score.tolist() == [0.75, 1, 0.75, 1]


@pytest.mark.parametrize("crs", ["EPSG:32601", "EPSG:3857", "EPSG:4326"])
def test_another_scene_is_reprojected_whole_across_the_antimeridian(tmp_path, crs):
    objects = two_objects(crs="EPSG:32660", transform=Affine(10, 0, 819_300, 0, -10, 1_882_000))
    with writer_for(tmp_path / "out.gpkg", crs) as writer:
        writer.write(objects)
    frame = read(tmp_path / "out.gpkg")
    assert frame.is_valid.all()
    assert np.divide(*shapely.area(frame.geometry.to_numpy())) == pytest.approx(6, rel=0.001)
    assert frame.to_crs(32660).total_bounds == pytest.approx(objects.to_frame().total_bounds)


def test_scenes_with_and_without_a_crs_do_not_mix(tmp_path):
    with writer_for(tmp_path / "out.gpkg") as writer, pytest.raises(SceneError, match="--crs"):
        writer.write(two_objects(crs=None))


@every_format
def test_an_existing_output_needs_overwrite(tmp_path, extension):
    path = write(tmp_path / f"out{extension}", two_objects())
    before = contents(tmp_path)
    with pytest.raises(OutputError, match="--overwrite"):
        check_output(path, layer="objects", overwrite=False)
    assert contents(tmp_path) == before
    assert len(read(write(path, two_objects()[np.array([1])], overwrite=True))) == 1


@every_format
def test_an_output_that_appears_during_the_run_is_kept(tmp_path, extension):
    path = tmp_path / f"out{extension}"
    with pytest.raises(OutputError, match="--overwrite"), writer_for(path):
        write(path, two_objects())
    assert len(read(path)) == 2


@every_format
def test_an_interrupted_run_changes_nothing(tmp_path, extension):
    path = write(tmp_path / f"out{extension}", two_objects())
    before = contents(tmp_path)
    with suppress(KeyboardInterrupt), writer_for(path, overwrite=True) as writer:
        writer.write(two_objects(name="other.tif"))
        raise KeyboardInterrupt
    assert contents(tmp_path) == before


@every_format
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9999])
def test_a_full_disk_changes_nothing(tmp_path, extension, share):
    many = objects_of(np.random.default_rng(0).random((90, 90)))
    (tmp_path / "trial").mkdir()
    write(tmp_path / "trial" / f"out{extension}", many)
    needed = max(map(len, contents(tmp_path / "trial").values()))
    path = write(tmp_path / f"out{extension}", two_objects())
    before = contents(tmp_path)
    with (  # noqa: PT012
        pytest.raises(OutputError, match="space"),
        ExitStack() as limit,
        writer_for(path, overwrite=True) as writer,
    ):
        writer.write(many)
        limit.enter_context(file_size_limit(int(needed * share)))
    assert contents(tmp_path) == before


def test_an_output_that_is_an_input_is_refused_under_any_name(tmp_path):
    source = write(tmp_path / "aoi.gpkg", two_objects(), layer="aoi")
    (tmp_path / "link.gpkg").symlink_to(source)
    (tmp_path / "scene.prj").write_text("a scene's own")
    inputs = [source, tmp_path / "scene.prj"]
    for name in ("aoi.gpkg", "link.gpkg", "scene.shp"):
        with pytest.raises(OutputError, match="also an input"):
            check_output(tmp_path / name, layer="objects", overwrite=True, inputs=inputs)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("out.dxf", r"\.gpkg, \.geojson"),
        ("missing/out.gpkg", "no folder"),
        ("folder.gpkg", "is a folder"),
        ("x" * 300 + ".gpkg", "too long"),
    ],
)
def test_unusable_paths(tmp_path, name, cause):
    (tmp_path / "folder.gpkg").mkdir()
    with pytest.raises(OutputError, match=cause):
        check_output(tmp_path / name, layer="objects", overwrite=True)


def test_a_shapefile_leaves_no_stale_sidecars(tmp_path):
    path = write(tmp_path / "out.v2.shp", two_objects())
    (tmp_path / "out.v2.qix").write_bytes(b"an index of the old shapes")
    (tmp_path / "out.v2.qml").write_text("a style")
    write(path, two_objects(crs=None), overwrite=True)
    assert {name[7:] for name in contents(tmp_path)} == {"shp", "shx", "dbf", "cpg", "qml"}


def test_a_table_with_a_shapefiles_name_is_not_overwritten(tmp_path):
    (tmp_path / "out.dbf").write_bytes(b"someone's table")
    with pytest.raises(OutputError, match=r"out\.dbf exists"):
        write(tmp_path / "out.shp", two_objects())


def test_a_shapefile_that_cannot_be_replaced_is_put_back(tmp_path, monkeypatch):
    path = write(tmp_path / "out.shp", two_objects())
    before = contents(tmp_path)
    replace = Path.replace

    def as_if_open_on_windows(source, target):
        if source.name == "out.dbf":
            raise PermissionError
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_if_open_on_windows)
    with pytest.raises(OutputError, match="close it"):
        write(path, two_objects(name="other.tif"), overwrite=True)
    assert contents(tmp_path) == before


def test_a_killed_run_leaves_no_output_and_the_next_clears_up(tmp_path):
    script = """
import os, sys
from tests.vector.helpers import writer_for
with writer_for(sys.argv[1], None):
    assert not {"pandas", "pyarrow", "pyogrio"} & set(sys.modules)
    os._exit(9)
"""
    path = tmp_path / "out.gpkg"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    (left,) = contents(tmp_path)
    assert left.startswith(".")
    write(path, two_objects())
    assert list(contents(tmp_path)) == ["out.gpkg"]
