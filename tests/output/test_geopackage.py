import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely

from rsisod.errors import OutputError
from rsisod.output import geopackage
from rsisod.output.writer import check_output
from tests.vector.helpers import NORTH_UP, contents, two_objects, write, writer_for

ROADS = gpd.GeoDataFrame(
    {"name": ["A1"]}, geometry=[shapely.LineString([(0, 0), (1, 1)])], crs="+proj=laea +lat_0=5"
)


def query(path, sql, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql, values).fetchall()


def layers(path):
    return {name for name, _ in pyogrio.list_layers(path)} - {"layer_styles"}


def one_object():
    return two_objects()[np.array([1])]


@pytest.fixture
def project(tmp_path):
    """A GeoPackage that GDAL made, with a raster and a layer of the user's."""
    path = tmp_path / "project.gpkg"
    profile = {"width": 8, "height": 8, "count": 1, "dtype": "uint8", "transform": NORTH_UP}
    with rasterio.open(path, "w", crs=32633, raster_table="photo", **profile) as photo:
        photo.write(np.full((1, 8, 8), 7, np.uint8))
    pyogrio.write_dataframe(ROADS, path, layer="roads", layer_metadata={"owner": "me"})
    return path


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(geopackage, "WAIT_BEFORE", 0)
    monkeypatch.setattr(geopackage, "WAIT_AFTER", 0)


def test_other_layers_survive_adding_and_replacing(project):
    custom = two_objects(crs="+proj=laea +lat_0=50")
    write(project, custom, metadata={"run": "1"})
    assert gpd.read_file(project, layer="objects").crs.equals(custom.crs)
    write(project, one_object(), overwrite=True, metadata={"run": "2"})

    info = pyogrio.read_info(project, layer="objects")
    assert (info["features"], info["layer_metadata"]) == (1, {"run": "2"})
    assert info["total_bounds"] == one_object().geometry[0].bounds
    roads = gpd.read_file(project, layer="roads")
    assert roads.geometry[0] == ROADS.geometry[0]
    assert roads.crs.equals(ROADS.crs)
    assert pyogrio.read_info(project, layer="roads")["layer_metadata"] == {"owner": "me"}
    with rasterio.open(project) as photo:
        assert (photo.read(1) == 7).all()
    assert query(project, "PRAGMA integrity_check") == [("ok",)]
    assert query(project, "PRAGMA foreign_key_check") == []
    assert query(project, "SELECT id FROM gpkg_metadata WHERE metadata LIKE '%>1<%'") == []


def test_a_layer_that_gdal_wrote_is_replaced_cleanly(project):
    write(project, two_objects(), layer="roads", overwrite=True)
    info = pyogrio.read_info(project, layer="roads")
    assert (info["features"], info["geometry_type"], info["layer_metadata"]) == (2, "Polygon", None)


@pytest.mark.parametrize("options", [{"VERSION": "1.2"}, {"CRS_WKT_EXTENSION": "YES"}])
def test_other_kinds_of_geopackage_take_a_layer(tmp_path, options):
    path = tmp_path / "out.gpkg"
    pyogrio.write_dataframe(ROADS, path, layer="roads", dataset_options=options)
    assert gpd.read_file(write(path, two_objects()), layer="objects").crs.to_epsg() == 32633


@pytest.mark.parametrize("name", ["new.gpkg", "project.gpkg"])
def test_the_spatial_index_is_right_and_follows_edits(project, name):
    path = write(project.with_name(name), two_objects())
    assert pyogrio.read_info(path, layer="objects")["capabilities"]["fast_spatial_filter"]
    near_bar = one_object().geometry[0].bounds
    assert gpd.read_file(path, layer="objects", bbox=near_bar).score.tolist() == [1]
    pyogrio.write_dataframe(one_object().to_frame(), path, layer="objects", append=True)
    assert gpd.read_file(path, layer="objects", bbox=near_bar).score.tolist() == [1, 1]


@pytest.mark.parametrize(
    "layer",
    [
        'a"; DROP TABLE roads; --',
        "it's",
        "Étangs\u3000池",
        "new",
        "%_",
        "order",
        "a.b [1]",
        ":layer ?",
    ],
)
def test_a_layer_name_stays_text(project, layer):
    write(project, two_objects(), layer)
    write(project, one_object(), layer, overwrite=True)
    assert layers(project) == {"roads", layer}
    assert gpd.read_file(project, layer=layer).score.tolist() == [1]
    assert query(project, "SELECT f_table_name FROM layer_styles") == [(layer,)]


def test_names_that_differ_in_case_are_one_layer(project):
    write(project, two_objects(), "Ponds")
    with pytest.raises(OutputError, match="already has a layer 'Ponds'"):
        write(project, one_object(), "PONDS")
    write(project, one_object(), "PONDS", overwrite=True)
    assert layers(project) == {"roads", "PONDS"}
    assert query(project, "SELECT f_table_name FROM layer_styles") == [("PONDS",)]


@pytest.mark.parametrize("layer", ["photo", "", "a\0b", "gpkg_contents", "Layer_Styles", "rtree_x"])
def test_names_that_would_damage_the_file_are_refused(project, layer):
    with pytest.raises(OutputError, match="--layer"):
        check_output(project, layer=layer, overwrite=True)


def test_the_default_style_grades_every_score(tmp_path):
    path = write(tmp_path / "out.gpkg", two_objects())
    ((qml,),) = query(path, "SELECT styleQML FROM layer_styles WHERE useAsDefault")
    renderer = ElementTree.fromstring(qml).find("renderer-v2")
    limits = [float(each.get(end)) for each in renderer.iter("range") for end in ("lower", "upper")]
    assert renderer.get("attr") == "coalesce(score, 1)"
    assert (limits[0], limits[-1]) == (0, 1)
    assert limits[1:-1:2] == limits[2::2]


def test_the_users_styles_survive_and_stay_the_default(tmp_path):
    path = write(tmp_path / "out.gpkg", two_objects())
    query(path, "UPDATE layer_styles SET styleName = 'mine', styleQML = '<qgis/>'")
    write(path, two_objects(), "second")
    write(path, one_object(), overwrite=True)
    assert query(path, "SELECT f_table_name, styleName, useAsDefault FROM layer_styles") == [
        ("objects", "mine", 1),
        ("second", "rsisod by score", 1),
        ("objects", "rsisod by score", 0),
    ]


def test_a_reader_in_wal_mode_keeps_its_view_and_its_edits(project):
    write(project, two_objects())
    count = "SELECT count(*) FROM objects"
    with closing(sqlite3.connect(project, isolation_level=None)) as other:
        other.execute("PRAGMA journal_mode = WAL")
        other.execute("CREATE TABLE only_in_the_log AS SELECT 42")
        other.execute("BEGIN")
        assert other.execute(count).fetchone() == (2,)
        write(project, one_object(), overwrite=True)
        assert other.execute(count).fetchone() == (2,)
        other.execute("COMMIT")
        assert other.execute(count).fetchone() == (1,)
    assert query(project, "SELECT * FROM only_in_the_log") == [(42,)]


def test_a_locked_file_is_refused_before_the_work(project, impatient):
    with closing(sqlite3.connect(project)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(OutputError, match="locked"):
            check_output(project, layer="objects", overwrite=False)


@pytest.mark.parametrize("lock", ["BEGIN IMMEDIATE", "BEGIN; SELECT * FROM roads"])
def test_a_lock_taken_during_the_run_changes_nothing(project, impatient, lock):
    write(project, two_objects())
    before = contents(project.parent)
    writer = writer_for(project, None, overwrite=True)
    with (
        closing(sqlite3.connect(project)) as other,
        pytest.raises(OutputError, match="locked"),
        writer,
    ):
        other.executescript(lock)
    assert contents(project.parent) == before


def test_two_runs_add_their_layers_to_one_new_file(tmp_path):
    path, objects = tmp_path / "out.gpkg", two_objects()
    with writer_for(path, objects.crs, "slow") as writer:
        write(path, objects, "quick")
        writer.write(objects)
    assert layers(path) == {"slow", "quick"}


def test_a_file_that_is_no_geopackage_is_never_replaced(tmp_path):
    (tmp_path / "text.gpkg").write_text("notes " * 100)
    query(tmp_path / "sqlite.gpkg", "CREATE TABLE mine (a)")
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(OutputError, match="not a GeoPackage"):
            write(tmp_path / name, two_objects(), overwrite=True)
    assert contents(tmp_path) == before


def test_an_empty_file_and_a_dead_files_log_are_no_obstacle(tmp_path):
    (tmp_path / "out.gpkg").touch()
    (tmp_path / "out.gpkg-wal").write_bytes(b"left by a deleted file")
    write(tmp_path / "out.gpkg", two_objects())
    assert list(contents(tmp_path)) == ["out.gpkg"]
    assert layers(tmp_path / "out.gpkg") == {"objects"}
