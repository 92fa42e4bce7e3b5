import geopandas
import pytest

from tests.qgis_plugin.scenes import (
    AWKWARD,
    CRS,
    DISCS,
    SHEDS,
    YARD,
    extent_of,
    found,
    read_objects,
    which,
    write_yard,
)

pytestmark = pytest.mark.slow  # QGIS takes that long to start.


@pytest.fixture
def yard(qgis, folder):
    layer = qgis.add_raster(write_yard(folder / "yard.tif"), AWKWARD)
    return {"INPUT": layer, "OUTPUT": "TEMPORARY_OUTPUT"}


@pytest.mark.parametrize(("kind", "prompt"), [("Polygon", "envelope"), ("Point", "centroid")])
def test_selected_boxes_or_points_become_outlines_with_their_attributes(qgis, yard, kind, prompt):
    shapes = getattr(geopandas.GeoSeries([DISCS[0], DISCS[1], SHEDS[0]], crs=CRS), prompt)
    fields = {"class": ["silo", "silo", "shed"], "owner": ["a", "b", AWKWARD]}
    texts = list(shapes.to_crs(4326).to_wkt(rounding_precision=-1))
    layer = qgis.add_memory_layer(texts, "EPSG:4326", kind, selected=[1, 2], **fields)

    outcome = qgis.run("rsisod:outline", {**yard, "BOXES": layer}, selected_only=["BOXES"])

    assert which(found(outcome)) == [1, 12]
    objects = read_objects(outcome["results"]["OUTPUT"])
    assert list(objects["owner"]) == ["b", AWKWARD]
    assert list(objects["area_m2"]) == pytest.approx(list(objects.area), rel=0.01)
    loaded = outcome["loaded"]["vector"]
    assert (loaded["name"], set(loaded["colours"])) == (f"{AWKWARD} outlines", {"silo", "shed", ""})


def test_examples_find_the_rest_and_their_model_serves_detect(qgis, yard, folder):
    examples = qgis.add_memory_layer([d.wkt for d in DISCS[:4]], CRS, **{"class": ["silo"] * 4})
    mistakes = qgis.add_memory_layer([SHEDS[0].wkt], CRS)
    model = folder / f"{AWKWARD}.onnx"

    outcome = qgis.run(
        "rsisod:like", {**yard, "LIKE": examples, "UNLIKE": mistakes, "SAVE_MODEL": model}
    )

    assert set(range(9)) <= set(which(found(outcome))) <= set(range(12))
    assert set(read_objects(outcome["results"]["OUTPUT"])["class"]) == {"silo"}
    assert outcome["results"]["SAVE_MODEL"] == str(model)
    again = qgis.run("rsisod:detect", {**yard, "MODEL": model, "EXTENT": extent_of(YARD)})
    assert which(found(again)) == which(found(outcome))


@pytest.mark.parametrize(("algorithm", "name"), [("outline", "BOXES"), ("like", "LIKE")])
def test_polygons_off_the_scene_are_refused_in_one_line(qgis, yard, algorithm, name):
    elsewhere = qgis.add_memory_layer([disc.wkt for disc in DISCS[:3]], "EPSG:32632")
    [error] = qgis.run(f"rsisod:{algorithm}", {**yard, name: elsewhere})["errors"]
    assert "outside" in error
