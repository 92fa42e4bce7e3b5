import csv
from dataclasses import replace
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine

from rsisod.errors import OutputError
from rsisod.output.writer import open_writer
from rsisod.scene import read_layer
from rsisod.scene.layers import crs_on_earth
from rsisod.vector import Objects
from tests.vector.helpers import contents, file_size_limit, grid, two_objects, write

KML = {"": "http://www.opengis.net/kml/2.2"}
TEXTS = ['=HYPERLINK("a";"b")', "-2+3", "@x", "\t=1", 'Zürich, "東京"\nline', "<img src=a>&$[x]]]>"]
both_formats = pytest.mark.parametrize("extension", [".csv", ".kml"])


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def with_column(path, name, values, kind=object):
    objects = two_objects()
    objects = replace(objects, columns={**objects.columns, name: np.array(values, object)})
    options = {"classes": ["other"], "overwrite": False, "metadata": {}, "layer": "a<b"}
    with open_writer(path, georef=grid((1, 1)), more_columns={name: kind}, **options) as writer:
        writer.write(objects)
    return path


@both_formats
def test_the_objects_read_back_in_degrees(tmp_path, extension):
    expected = (objects := two_objects()).to_frame()
    frame = read_layer(write(tmp_path / f"a{extension}", objects))
    frame = frame.set_crs(crs_on_earth(frame)).reset_index()
    assert frame.to_crs(32633).hausdorff_distance(expected).max() < 1e-3
    assert frame.count_interior_rings().tolist() == [1, 0]
    if extension == ".kml" and "LIBKML" not in pyogrio.list_drivers():
        pytest.skip("GDAL reads the columns of KML only with its LIBKML driver")
    assert frame.area_m2.astype(float).tolist() == expected.area_m2.tolist()
    assert frame["class"].tolist() == ["other", "other"]
    assert [str(value) for value in frame.truncated] == ["False", "True"]


@both_formats
def test_no_objects(tmp_path, extension):
    path = write(tmp_path / f"a{extension}", Objects.empty(grid((1, 1))))
    assert len(gpd.read_file(path)) == len(read_layer(path)) == 0


def test_a_csv_does_not_take_the_crs_of_a_shapefile_of_its_name(tmp_path):
    write(tmp_path / "a.shp", two_objects())
    assert crs_on_earth(read_layer(write(tmp_path / "a.csv", two_objects()))) == "EPSG:4326"


@both_formats
def test_the_antimeridian_cuts_an_object(tmp_path, extension):
    objects = two_objects(crs=4326, transform=Affine(1e-3, 0, 179.99, 0, -1e-3, 10))
    frame = gpd.read_file(write(tmp_path / f"a{extension}", objects))
    assert frame.geom_type.tolist() == ["MultiPolygon", "Polygon"]
    assert frame.total_bounds[[0, 2]].tolist() == [-180, 180]


@both_formats
def test_a_full_disk_keeps_the_old_file(tmp_path, extension):
    path = with_column(tmp_path / f"a{extension}", "note", ["a", "b"])
    before = contents(tmp_path)
    # Quotes take more room in either format than in the spool.
    objects = two_objects(name='"' * 20_000)
    with file_size_limit(75_000), pytest.raises(OutputError):
        write(path, objects, overwrite=True)
    assert contents(tmp_path) == before


def test_a_csvs_point_lies_in_its_object(tmp_path):
    for row in rows_of(write(tmp_path / "a.csv", two_objects())):
        assert shapely.contains_xy(
            shapely.from_wkt(row["WKT"]), float(row["lon"]), float(row["lat"])
        )


def test_a_picture_has_a_csv_in_pixels_and_no_kml(tmp_path):
    objects = two_objects(crs=None, transform=Affine.identity())
    options = {"georef": grid((1, 1), None, Affine.identity()), "classes": ["other"]}
    options |= {"layer": "objects", "overwrite": False, "metadata": {}}
    with open_writer(tmp_path / "a.csv", **options) as writer:
        writer.write(objects)
    row = rows_of(tmp_path / "a.csv")[1]
    assert [row[name] for name in ("x", "y", "area_m2", "area_px")] == ["35.0", "32.5", "", "50.0"]
    with pytest.raises(OutputError, match="KML is in longitude and latitude"):
        write(tmp_path / "a.kml", objects)


@pytest.mark.parametrize("text", TEXTS)
def test_text_in_a_csv_is_never_a_formula(tmp_path, text):
    first, second = rows_of(with_column(tmp_path / "a.csv", text, [text, None]))
    shown = text if text[0] in "Z<" else f"'{text}"
    assert (first[shown], second[shown]) == (shown, "")


def test_a_users_column_keeps_its_numbers_and_gives_way(tmp_path):
    first, _ = rows_of(with_column(tmp_path / "a.csv", "Lon", [-5, None], int))
    assert first["Lon_"] == "-5"
    assert float(first["lon"]) == pytest.approx(15, abs=0.1)


@pytest.mark.parametrize("text", [*TEXTS, "a\0b"])
def test_text_in_kml_is_never_markup(tmp_path, text):
    root = ElementTree.parse(with_column(tmp_path / "a.kml", "note", [text, None])).getroot()
    kept = text.replace("\0", "\ufffd")
    assert [each.text for each in root.iterfind(".//SimpleData[@name='note']", KML)] == [kept]
    balloon = root.findtext(".//description", namespaces=KML)
    assert "$[" not in balloon
    page = ElementTree.fromstring(f"<p>{balloon}</p>")
    assert {each.tag for each in page} == {"br"}
    assert page[-1].tail == f"note: {kept}"
    assert not [each for each in root.iterfind(".//name", KML) if "<" in each.text]


def test_kml_is_coloured_by_class(tmp_path):
    root = ElementTree.parse(write(tmp_path / "a.kml", two_objects())).getroot()
    style = root.findtext(".//Placemark/styleUrl", namespaces=KML)[1:]
    assert root.findtext(f".//Style[@id='{style}']/LineStyle/color", namespaces=KML) == "ff00e6ff"
