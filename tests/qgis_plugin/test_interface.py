import pytest

from tests.qgis_plugin.scenes import (
    AWKWARD,
    BRIGHT,
    BY_SCORE,
    CRS,
    ENGINE,
    command_line,
    outlines,
    read_objects,
)

pytestmark = pytest.mark.slow  # QGIS takes that long to start.


def test_load_adds_the_algorithms_button_and_menu_and_unload_removes_them(qgis):
    loaded = qgis.interface()
    names = {f"rsisod:{n}" for n in ("detect", "like", "outline", "vectorize", "train", "setup")}
    assert {name for name, text in loaded["help"].items() if text} == names
    assert loaded["toolbar"] == ["rsisodDetect", "rsisodReview"]
    assert loaded["menu"] == [
        f"rsisod{n}" for n in ("Detect", "Review", "Like", "Outline", "Train", "SetUp")
    ]

    assert qgis.set_loaded(False)
    unloaded = qgis.interface()
    assert qgis.set_loaded(True)
    assert unloaded == {"help": {}, "toolbar": [], "menu": []}
    assert qgis.interface() == loaded


def test_button_then_run_loads_the_command_lines_polygons(qgis, tiles, tmp_path):
    first, last, active = sorted(tiles.glob("*.tif"))[:3]
    qgis.add_raster(first, "a")
    qgis.add_raster(last, "z")
    qgis.add_memory_layer([BRIGHT.wkt], CRS)
    layer = qgis.add_raster(active, AWKWARD)

    dialog = qgis.press_button(then_run=True)

    assert dialog["algorithm"] == "rsisod:detect"
    assert dialog["parameters"]["INPUT"] == layer
    assert dialog["parameters"]["AOI"] is None
    command_line("detect", active, "--out", tmp_path / "expected.gpkg")
    expected = read_objects(tmp_path / "expected.gpkg").geometry
    objects = dialog["loaded"]["vector"]
    assert objects["name"] == f"{AWKWARD} objects"
    assert objects["count"] == len(expected) > 0
    assert outlines(read_objects(objects["source"]).geometry) == outlines(expected)
    classes = set(read_objects(objects["source"])["class"])
    assert objects["by"] == (BY_SCORE if classes == {"other"} else "class")


def test_a_bundled_model_is_chosen_by_its_name(qgis, profile, tiles, tmp_path):
    scene, ours, expected = tiles / "rotterdam_tanks.tif", tmp_path / "a.gpkg", tmp_path / "b.gpkg"
    # Unlike a task, qgis_process checks the parameters as the dialog does.
    arguments = f"INPUT={scene}", "MODEL=alnet-lite", f"OUTPUT={ours}"
    run = profile.process("run", "rsisod:detect", "--", *arguments, RSISOD_EXECUTABLE=str(ENGINE))
    assert run.returncode == 0, run.stderr
    command_line("detect", scene, "--model", "alnet-lite", "--out", expected)
    assert outlines(read_objects(ours).geometry) == outlines(read_objects(expected).geometry) != []
