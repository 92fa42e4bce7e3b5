"""Each form of a vector file is read whole, and a damaged one is refused, in each of its uses."""

import json
import sqlite3
import zipfile
from contextlib import closing

import geopandas
import numpy as np
import pytest
import shapely

import rsisod
from rsisod.errors import InputError
from rsisod.scene import ReadOptions, open_scene, read_layer
from tests.scene.rasters import UTM, photo, write

SQUARES = [shapely.box(x, 4_999_950, x + 10, 4_999_960) for x in range(500_010, 500_130, 20)]
FRAME = geopandas.GeoDataFrame({"class": ["étang"] * 6}, geometry=SQUARES, crs=UTM)
RING = [[15, 45], [16, 45], [16, 46], [15, 45]]


def saved(path, frame=FRAME, **keywords):
    frame.to_file(path, **keywords)
    return path


@pytest.fixture(params=["aoi", "labels", "truth"])
def squares_in(request, tmp_path):
    """Count the squares of a file as one of its three readers sees them."""
    scene = write(tmp_path / "scene.tif", photo())

    def aoi(path):
        with open_scene(scene, ReadOptions(aoi=path)) as opened:
            return opened.inside(opened.region).sum() / 100

    def labels(path):
        pytest.importorskip("torchgeo")
        from rsisod.datasets import open_labelled

        (labelled,) = open_labelled([scene], path)
        return round(shapely.area(labelled.objects).sum() / 100, 2)

    def truth(path):
        return rsisod.evaluate(objects=saved(tmp_path / "found.gpkg"), truth=path)["true_positives"]

    return locals()[request.param]


def zipped(folder, name, *places):
    saved(folder / "site.shp")
    with zipfile.ZipFile(folder / name, "w") as archive:
        for file in folder.glob("site.*"):
            for place in places:
                archive.write(file, place(file.name))
            archive.writestr(f"__MACOSX/._{file.name}", "a resource fork")
    return folder / name


def in_upper_case(folder):
    saved(folder / "site.shp")
    for file in list(folder.glob("site.*")):
        file.rename(file.with_name(file.name.upper()))
    return folder / "SITE.SHP"


def table(path, column, crs, prefix="", separator=","):
    shapes = FRAME.to_crs(crs).geometry
    rows = FRAME[["class"]].assign(geom_type="Polygon", centre="POINT (0 0)")
    rows.assign(**{column: prefix + shapes.to_wkt()}).to_csv(path, sep=separator, index=False)
    return path


def table_with_prj(folder):
    (folder / "a.prj").write_text(FRAME.to_crs(3857).crs.to_wkt("WKT1_ESRI"))
    return table(folder / "a.csv", "outline", 3857)


def with_cpg(folder, encoding, claimed):
    path = saved(folder / "a.shp", encoding=encoding)
    path.with_suffix(".cpg").write_text(claimed)
    return path


FORMS = {
    "a zipped folder": lambda f: zipped(f, "a.zip", lambda name: f"a/b c/{name}"),
    "a zip in upper case": lambda f: zipped(f, "A.ZIP", lambda name: f"A/{name.upper()}"),
    "a Shapefile in upper case": in_upper_case,
    "CSV in degrees": lambda f: table(f / "a.csv", "geometry", 4326),
    "CSV with semicolons": lambda f: table(f / "A.CSV", "WKT", 4326, separator=";"),
    "CSV from PostGIS": lambda f: table(f / "a.csv", "the_geom", 3857, "SRID=3857;"),
    "CSV with a .prj": table_with_prj,
    "Latin text said to be UTF-8": lambda f: with_cpg(f, "CP1252", "UTF-8"),
    "UTF-8 said to be Latin": lambda f: with_cpg(f, "UTF-8", "1252"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_read_as_it_was_delivered(tmp_path, squares_in, form):
    path = FORMS[form](tmp_path)
    assert squares_in(path) == 6
    assert set(read_layer(path)["class"]) == {"étang"}


def test_a_right_cpg_is_followed(tmp_path):
    path = saved(
        tmp_path / "a.shp", FRAME.assign(name="пруд")[["name", "geometry"]], encoding="CP1251"
    )
    assert set(read_layer(path)["name"]) == {"пруд"}


def test_csv_in_other_numbers_than_degrees_is_in_the_scenes_crs(tmp_path):
    options = ReadOptions(aoi=table(tmp_path / "a.csv", "wkt", UTM))
    with open_scene(write(tmp_path / "scene.tif", photo()), options) as scene:
        assert scene.region.flatten() == (10, 40, 110, 10)


def test_a_zip_with_several_layers_needs_a_choice(tmp_path):
    path = zipped(tmp_path, "a.zip", lambda name: f"a/{name}", lambda name: f"b/old_{name}")
    with pytest.raises(InputError, match=r"layers site, old_site: .*a\.zip\|layername=site"):
        read_layer(path)
    assert len(read_layer(f"{path}|layername=old_site")) == 6


def cut_short(path, lost):
    path.write_bytes(path.read_bytes()[:-lost])
    return path


def cut_blob(folder):
    path = saved(folder / "a.gpkg", SPATIAL_INDEX="NO")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE a SET geom = substr(geom, 1, 70) WHERE fid = 3")
    return path


def geojson(folder, kind, coordinates):
    geometries = [{"type": "Polygon", "coordinates": [RING]}]
    geometries.append({"type": kind, "coordinates": coordinates})
    features = [{"type": "Feature", "properties": {}, "geometry": each} for each in geometries]
    (folder / "a.json").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return folder / "a.json"


def cut_cell(folder):
    (folder / "a.csv").write_text(f'id,wkt\n1,"{SQUARES[0]}"\n2,"{SQUARES[1].wkt[:50]}"\n')
    return folder / "a.csv"


def infinite(folder):
    shape = shapely.Polygon([(0, 0), (np.inf, 0), (1, 1)])
    return saved(folder / "a.gpkg", FRAME.set_geometry([*SQUARES[:5], shape], crs=UTM))


DAMAGE = {
    "feature 4 and 1 more .*fread": lambda f: cut_short(saved(f / "a.shp"), 200),
    "feature 3 ": cut_blob,
    "feature 1 ": lambda f: geojson(f, "Polygon", [[[15, 45], [None, None], *RING[2:]]]),
    "a feature .*coordinate": lambda f: geojson(f, "MultiPolygon", [[RING], [[["x", 1]]]]),
    "feature 2 .*WKT is malformed": cut_cell,
    "feature.*ends too early": lambda f: cut_short(saved(f / "a.geojsonl"), 60),
    "feature 6 .*not a finite number": infinite,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_feature_is_named(tmp_path, squares_in, message):
    with pytest.raises(InputError, match=rf"^a\.\w+ is damaged at (a )?{message}"):
        squares_in(DAMAGE[message](tmp_path))


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.geojson"])
def test_a_feature_that_was_saved_without_geometry_is_no_damage(tmp_path, squares_in, name):
    assert (
        squares_in(saved(tmp_path / name, FRAME.set_geometry([None, *SQUARES[1:]], crs=UTM))) == 5
    )


@pytest.mark.parametrize("header", [[], ["Polygon (WKT),name"]])
def test_a_csv_without_a_header_keeps_its_first_row(tmp_path, header):
    path = tmp_path / "a.csv"
    path.write_text("\n".join([*header, *(f'"{square}",pond' for square in SQUARES)]))
    assert list(read_layer(path).geometry) == SQUARES
