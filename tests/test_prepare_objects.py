import importlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageDraw

from rsisod.datasets.coco import read_coco

SCRIPTS = Path(__file__).parents[1] / "scripts"
SQUARE = "4040408080808040"  # The cells 64 to 128 of 256.


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return importlib.import_module


@pytest.fixture
def sources(tmp_path):
    return tmp_path / "sources"


@pytest.fixture
def build(module, monkeypatch, sources, tmp_path):
    """Build a set with the given label files, and read it as training does."""
    monkeypatch.setattr(module("object_sets.lists"), "FOLDER", tmp_path)

    def build(name, labels):
        for stem, text in labels.items():
            (tmp_path / f"{stem}.txt").write_text(text)
        module("prepare_objects").main([str(sources), str(tmp_path / "out"), "--sets", name])
        return {image.path.stem: image for image in read_coco(tmp_path / "out" / name).images}

    return build


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels, np.uint8)).save(path)


def grey(side, value=120):
    return np.full((side, side, 3), value)


def bounds(image, name, crowd=False):
    return sorted(i.bounds for i in image.objects if (i.name, i.crowd) == (name, crowd))


def mask(image, name):
    return image.read(()).masks[name] > 0


def test_isaid_gets_our_classes_whole_tracks_and_water_round_its_ships(build, sources):
    def row(class_id, left, top, right, bottom):
        corners = np.array([left, top, right, top, right, bottom, left, bottom]) / 512
        return " ".join(map(str, [class_id, *corners]))

    track, pitch, court = (14, 300, 300, 499, 399), (12, 320, 320, 479, 379), (13, 0, 0, 9, 19)
    ship, bridge, helicopter = (9, 150, 150, 169, 159), (3, 0, 50, 9, 59), (6, 20, 20, 29, 29)
    for split, digest in (("train", "aaaa11"), ("valid", "bbbb22"), ("test", "cccc33")):
        folder, stem = sources / "iSAID-Sliced-512" / split, f"tile_000007_jpg.rf.{digest}"
        save(folder / "images" / f"{stem}.jpg", grey(512))
        (folder / "labels").mkdir()
        rows = [row(*item) for item in (track, pitch, court, ship, bridge, helicopter)]
        (folder / "labels" / f"{stem}.txt").write_text("\n".join(rows))
    images = build("isaid", {"isaid-water": f"000007-aaaa {SQUARE}\n000007-bbbb\n"})
    wet, dry, unknown = (images[f"000007-{digest}"] for digest in ("aaaa", "bbbb", "cccc"))
    assert [item.name for item in dry.objects] == ["sports", "sports", "ship", "aircraft"]
    expected = [(0, 0, 10, 20), (300, 300, 500, 400)]
    assert np.array(bounds(dry, "sports")) == pytest.approx(np.array(expected), abs=0.5)
    assert ["water" in image.complete for image in (wet, dry, unknown)] == [True, True, False]
    water = mask(wet, "water")
    assert [water[200, 200], water[155, 160], water[100, 100]] == [True, False, False]


def test_isaid_cars_are_the_tiles_with_several_large_cars(build, sources):
    tiles = {"large": [(0, 30), (0, 34)], "small": [(0, 12), (0, 14), (0, 60)]}
    tiles |= {"alone": [(0, 40)], "lorries": [(1, 60), (1, 60)]}
    for name, vehicles in tiles.items():
        folder, stem = sources / "iSAID-Sliced-512" / name, f"tile_{name}_jpg.rf.aaaa11"
        save(folder / "images" / f"{stem}.jpg", grey(512))
        (folder / "labels").mkdir()
        rows = [f"{kind} 0 0 {side / 512} 0 {side / 512} 0.01 0 0.01" for kind, side in vehicles]
        (folder / "labels" / f"{stem}.txt").write_text("\n".join(rows))
    images = build("isaid-cars", {"isaid-water": ""})
    assert {name: len(image.objects) for name, image in images.items()} == {"large-aaaa": 2}


def test_eorssd_objects_get_their_class_and_no_held_out_picture_is_used(build, sources):
    label = np.zeros((32, 32))
    label[2:8, 4:14] = label[20:24, 20:30] = 255
    for split, numbers in (("train", range(10, 30)), ("test", range(30, 32))):
        for number in numbers:
            save(sources / "EORSSD" / f"{split}-images" / f"{number:04}.jpg", grey(32))
            save(sources / "EORSSD" / f"{split}-labels" / f"{number:04}.png", label)
    lists = "# A comment.\nship: 10-19\nat sea: 10-19\nmaybe tank: 20-31\n"
    images = build("eorssd-classes", {"eorssd": lists})
    assert len(images) == 18
    assert max(images) < "0030"
    sea, land = images[min(images)], images[max(images)]
    assert bounds(sea, "ship") == bounds(sea, "saliency") == [(4, 2, 14, 8), (20, 20, 30, 24)]
    assert np.array_equal(mask(sea, "water"), label == 0)
    assert {item.name for item in land.objects} == {"saliency"}
    assert sea.complete - land.complete == {"tank", "vehicle"}


def test_ground_is_complete_for_the_classes_that_its_scene_rules_out(build, sources):
    for name in ("forest_001", "forest_002", "forest_003"):
        save(sources / "NPU-RESISC45-Classification/set/train/forest" / f"{name}.jpg", grey(16))
    save(sources / "RSSCN7" / "cIndustry" / "c001.jpg", grey(16))
    images = build("ground", {"ground": "forest: 2\nforest maybe water: 3"})
    every = {"aircraft", "ship", "tank", "sports", "water", "vehicle"}
    assert {name: every - image.complete for name, image in images.items()} == {
        "forest_001": set(),
        "forest_003": {"water"},
        "cIndustry_001": {"tank", "vehicle"},
    }


def test_a_ring_inside_water_is_an_island(build, sources):
    for folder in ("NPU-RESISC45-Classification", "testtensor"):
        (sources / folder).mkdir(parents=True)
    for name in ("d001", "d002"):
        save(sources / "RSSCN7" / "dRiverLake" / f"{name}.jpg", grey(256))
    images = build("inland-water", {"inland-water": f"rsscn7-d001 1010f010f0f010f0 {SQUARE}"})
    assert list(images) == ["rsscn7-d001"]
    assert mask(images["rsscn7-d001"], "water").sum() == 225**2 - 63**2


def test_outlines_move_with_their_picture_in_a_mosaic(build, sources):
    for number in range(4):
        save(sources / f"testtensor/AID/Playground/playground_{number}.jpg", grey(150, 60 * number))
    rows = [f"aid-playground_{number} {SQUARE * (number == 1)}" for number in range(4)]
    (image,) = build("sports-grounds", {"sports-grounds": "\n".join(rows)}).values()
    assert bounds(image, "sports") == [pytest.approx((187.5, 37.5, 225.5, 75.5), abs=1)]
    assert image.read(()).image[50, 200].tolist() == [60, 60, 60]


@pytest.fixture
def refinery(sources):
    """Four patches, with one tank whose box two of them share, and half of another."""
    folder = sources / "Oiltank-Capacity-Detection"
    names = ["01_0_0", "01_0_1", "01_1_0", "01_1_1"]
    for number, name in enumerate(names):
        save(folder / "train" / f"{name}.jpg", grey(512, 60 * number))
    boxes = [(0, [440, 100, 72, 100]), (1, [0, 100, 65, 100]), (0, [200, 482, 80, 30])]
    coco = {
        "images": [{"id": i, "file_name": f"{name}.jpg"} for i, name in enumerate(names)],
        "annotations": [{"image_id": i, "bbox": box} for i, box in boxes],
    }
    (folder / "check_capacity").mkdir()
    (folder / "check_capacity" / "original_json.json").write_text(json.dumps(coco))


@pytest.mark.usefixtures("refinery")
def test_a_tank_across_two_patches_is_one_object(build):
    (image,) = build("refineries", {"refineries": "01_0_0 100,100,40 700,700,20?"}).values()
    assert bounds(image, "tank") == [(40, 40, 60, 60), (220, 50, 270, 100)]
    assert bounds(image, "tank", crowd=True) == [(90, 218.5, 150, 278.5), (345, 345, 355, 355)]
    assert image.read(()).image[[10, 10, 390], [10, 390, 10], 0].tolist() == [0, 60, 120]


@pytest.mark.usefixtures("refinery")
def test_a_port_with_unmarked_vessels_is_not_complete_for_ships(build):
    images = build("ports", {"ports": f"01_0_0? {SQUARE}\n01_100_0\n"})
    assert bounds(images["01_0_0"], "ship") == [pytest.approx((99.5, 99.5, 200.5, 200.5), abs=1)]
    assert [image.complete for image in images.values()] == [{"aircraft"}, {"aircraft", "ship"}]


def test_the_black_margin_of_a_sentinel_picture_is_not_water(build, sources):
    picture, water = grey(64), np.zeros((64, 64))
    picture[:, :16], water[:, :16], water[32:48, 32:48] = 0, 255, 255
    save(sources / "water-body-segmentation/data/images/water_body_5.jpg", picture)
    save(sources / "water-body-segmentation/data/masks/water_body_5.jpg", water)
    (image,) = build("s2-water", {"s2-water": "usable: 5"}).values()
    assert bounds(image, "water") == [(32, 32, 48, 48)]
    assert not image.read(()).known[:, :16].any()


def test_moravian_patches_are_joined_and_a_garden_pool_is_ignored(build, sources):
    folder = sources / "Semantic-segmentation-of-aerial-images/Custom Dataset/Full version/Tile 14"
    for number in range(4):
        colours = grey(1024)
        if number in (1, 2):
            side = 400 if number == 1 else 20
            colours[:side, :side] = (50, 167, 255)
        save(folder / "images" / f"BLAN_{number}.jpg", grey(1024, 60 * number))
        save(folder / "masks" / f"BLAN_{number}.png", colours)
    (image,) = build("moravia", {}).values()
    assert bounds(image, "water") == [(256, 0, 356, 100)]
    assert bounds(image, "water", crowd=True) == [(0, 256, 5, 261)]
    assert image.read(()).image[[9, 9, 500], [9, 500, 9], 0].tolist() == [0, 60, 120]
    assert image.complete == {"aircraft", "ship", "sports", "water"}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_composites_keep_the_water_that_mask_and_bands_agree_on(build, sources):
    folder = sources / "ComputerVision_Satellite_Image_Water_Segmentation/satalite data/data"
    (folder / "images").mkdir(parents=True)
    for number in range(9):
        bands = np.tile(np.array([0, 300, 600, 300, 4000, 1500, 700])[:, None, None], (1, 32, 32))
        marked = np.zeros((32, 32))
        if number == 1:
            bands[4:, :16], marked[8:24] = 100, 1
        save(folder / "labels" / f"{number}.png", marked)
        with rasterio.open(
            folder / f"images/{number}.tif", "w", None, 32, 32, 7, dtype="int16"
        ) as out:
            out.write(bands)
    images = build("composites", {})
    assert list(images) == ["00-true", "00-infrared", "00-swir1", "00-swir2"]
    assert {bounds(image, "water")[0] for image in images.values()} == {(32, 8, 64, 16)}
    known = images["00-true"].read(()).known[[4, 12, 20, 28], 40]
    assert (known > 0).tolist() == [False, True, False, True]
    brightest = [int(image.read(()).image[80, 80].argmax()) for image in images.values()]
    assert brightest == [1, 0, 1, 1]


def test_rain_forest_leaves_out_water_and_comes_with_and_without_haze(build, sources):
    pixels = grey(64, 50)
    pixels[:, 32:] = 70
    for name in ("Amazon_1.tiff_2", "Amazon_3.tiff_4"):
        save(sources / "Satellite-Segmentation/Data/train/images" / f"{name}.jpg", pixels)
    images = build("rain-forest", {"rain-forest": "Amazon_3.tiff_4"})
    greens = {name: image.read(()).image[8, [8, 56], 1].tolist() for name, image in images.items()}
    assert greens == {"Amazon_1_2": [50, 70], "Amazon_1_2-clear": pytest.approx([48, 128], abs=2)}
    assert all("water" in image.complete and not image.objects for image in images.values())


def test_a_berth_is_widened_and_has_ship_and_sea_but_no_land(build, sources):
    pair = np.hstack([grey(256, 0), grey(256, 90)])
    pair[:, :64], pair[100:200, 64:96] = 255, (255, 0, 0)
    save(
        sources / "Remote-Sensing-Segmentation-Augmentation/datasets/HRSC2016/TrainSet/1.png", pair
    )
    (image,) = build("berths", {}).values()
    assert bounds(image, "ship") == [(96, 100, 144, 200)]
    assert mask(image, "water")[150, [50, 120, 300]].tolist() == [False, False, True]
    assert np.array_equal(np.unique(image.read(()).image), [90])


@pytest.mark.parametrize("degrees", [0, 30, 45, 90, 135])
def test_a_court_is_turned_to_fit_its_lines(build, sources, degrees):
    turn = np.exp(1j * np.radians(degrees))
    corners = np.array([-65 - 30j, 65 - 30j, 65 + 30j, -65 + 30j]) * turn + 200 + 200j
    outline = [(corner.real, corner.imag) for corner in corners]
    picture, truth = Image.new("RGB", (400, 400), "green"), Image.new("1", (400, 400))
    ImageDraw.Draw(picture).polygon(outline, outline="white", width=2)
    ImageDraw.Draw(truth).polygon(outline, fill=1)
    box = np.add(truth.getbbox(), (-3, -3, 3, 3))
    edges = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    folder = sources / "tennis-court-locator" / "dataset"
    save(folder / "images" / "A. Park.png", picture)
    (folder / "labeled-images").mkdir()
    xml = "".join(f"<{key}>{value}</{key}>" for key, value in edges)
    (folder / "labeled-images" / "A. Park.xml").write_text(f"<a><bndbox>{xml}</bndbox></a>")
    (image,) = build("tennis-courts", {}).values()
    court = mask(image, "sports")
    assert (court & truth).sum() / (court | truth).sum() > 0.9
    known = image.read(()).known > 0
    assert known[court].all()
    assert not known[:50].any()


def test_each_farm_pond_is_an_object_and_a_town_may_hold_others(build, sources):
    for name in ("aGrass/a001", "aGrass/a002", "cIndustry/c001"):
        save(sources / "RSSCN7" / f"{name}.jpg", grey(256))
    images = build("farm-ponds", {"farm-ponds": f"a001 {SQUARE} a0a0a0b0b0b0b0a0\nc001 {SQUARE}"})
    assert list(images) == ["a001", "c001"]
    assert bounds(images["a001"], "water") == [(64, 64, 129, 129), (160, 160, 177, 177)]
    assert images["a001"].complete - images["c001"].complete == {"ship", "tank", "sports"}


def test_dark_pools_of_a_listed_wetland_are_water_and_specks_are_ignored(build, sources):
    pixels = grey(64, 150)
    pixels[8:40, 8:40] = pixels[50:53, 50:53] = 20
    for name in ("wetland_001", "wetland_002"):
        save(sources / "NPU-RESISC45-Classification/set/train/wetland" / f"{name}.jpg", pixels)
    images = build("wetlands", {"wetlands": "usable: 2"})
    assert list(images) == ["wetland_002"]
    assert bounds(images["wetland_002"], "water") == [(8, 8, 40, 40)]
    assert bounds(images["wetland_002"], "water", crowd=True) == [(50, 50, 53, 53)]


def test_pasted_ponds_are_water_and_pasted_woods_are_not(build, module, monkeypatch, sources):
    monkeypatch.setattr(module("object_sets.pasted"), "COUNT", 8)
    for folder in ("NPU-RESISC45-Classification", "testtensor"):
        (sources / folder).mkdir(parents=True)
    pond = grey(256, 200)
    pond[64:129, 64:129] = 40
    save(sources / "RSSCN7/dRiverLake/d001.jpg", pond)
    save(sources / "RSSCN7/bField/b001.jpg", grey(16, 200))
    save(sources / "RSSCN7/bField/b002.jpg", grey(16, 0))
    save(sources / "RSSCN7/eForest/e001.jpg", grey(16, 255))
    labels = {"inland-water": f"rsscn7-d001 {SQUARE}", "ground": "bField maybe water: 2"}
    images = build("pasted-ponds", labels).values()
    pixels = np.array([image.read(()).image.mean(axis=2) for image in images])
    water = np.array([mask(image, "water") for image in images])
    assert (water & (pixels < 150)).sum() / (water | (pixels < 150)).sum() > 0.9
    fields = pixels[np.median(pixels, axis=(1, 2)) == 200]
    assert (fields > 250).sum() > 100


def test_a_set_that_fails_leaves_nothing_and_one_that_exists_is_kept(
    build, sources, tmp_path, capsys
):
    with pytest.raises(SystemExit, match="1"):
        build("resisc-lakes", {})
    assert "cannot build resisc-lakes: its source holds none" in capsys.readouterr().err
    assert list((tmp_path / "out").iterdir()) == []
    save(sources / "resisc-lakes/images/lake_1.jpg", grey(8))
    save(sources / "resisc-lakes/labels/lake_1.png", np.eye(8))
    build("resisc-lakes", {})
    shutil.rmtree(sources)
    assert np.array_equal(mask(build("resisc-lakes", {})["lake_1"], "water"), np.eye(8))


def test_a_missing_source_is_cloned_at_its_pinned_commit(module, sources, tmp_path):
    origin = tmp_path / "pictures"
    origin.mkdir()

    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=origin, text=True).strip()

    git("init", "--quiet")
    for text in ("pinned", "later"):
        (origin / "file").write_text(text)
        git("add", "file")
        git("commit", "--message", text)
    source = module("object_sets.sources").Source(origin.as_uri(), git("rev-parse", "HEAD~"))
    assert (source.checkout(sources) / "file").read_text() == "pinned"
    assert [path.name for path in sources.iterdir()] == ["pictures"]


def test_deepglobe_has_blue_as_water_and_keeps_its_validation_tiles_apart(build, sources):
    folder = sources / "DLCV2018SPRING/hw3/hw3-train-validation/validation"
    for number, land in enumerate([(255, 255, 0), (0, 255, 255), (0, 255, 0), (0, 255, 0)]):
        colours = np.full((32, 32, 3), land)
        colours[4:8, 4:12], colours[24:] = (0, 0, 255), 0
        save(folder / f"{number:04}_sat.jpg", grey(32))
        save(folder / f"{number:04}_mask.png", colours)
    labels = {"deepglobe": "wrong: 2\nvalidation: 3"}
    farm, town = build("deepglobe", labels).values()
    assert bounds(farm, "water") == bounds(town, "water") == [(4, 4, 12, 8)]
    assert bounds(farm, "water", crowd=True) == [(0, 24, 32, 32)]
    assert farm.complete - town.complete == {"tank", "sports"}
    assert list(build("deepglobe-validation", labels)) == ["0003"]


def test_a_large_picture_of_illinois_is_quartered_and_stays_in_one_split(build, sources):
    pixels = grey(1000, 0)
    pixels[:500, 500:] = 200
    folder = sources / "Reservoir-Detector/vgg/_all_data"
    save(folder / "ortho_1-1_1n_s_il009_2015_1100.TIF", pixels)
    save(folder / "ortho_1-1_1n_s_il001_2015_1_3.TIF", grey(350))
    labels = {"illinois": f"il009_2015_1100-1 {SQUARE}"}
    quarters = build("illinois", labels).values()
    assert [image.read(()).image.mean() for image in quarters] == [0, 200, 0, 0]
    ponds = [bounds(image, "water") for image in quarters]
    assert ponds == [[], [pytest.approx((125, 125, 252, 252), abs=1)], [], []]
    assert list(build("illinois-validation", labels)) == ["il001_2015_1_3"]


def test_only_listed_chips_of_iowa_are_used_and_one_quadrangle_is_set_aside(build, sources):
    wet, dry, unlisted, aside = "m_4109442_1", "m_4109442_2", "m_4109442_3", "m_4109443_1"
    for name in (wet, dry, unlisted, aside):
        save(sources / "wind-turbine-detector/images/train" / f"{name}.jpg", grey(256))
    labels = {"iowa": f"{wet} {SQUARE}\n{dry}\n{aside}"}
    ponds = {name: bounds(image, "water") for name, image in build("iowa", labels).items()}
    assert ponds == {wet: [(64, 64, 129, 129)], dry: []}
    assert list(build("iowa-validation", labels)) == [aside]


def test_a_river_needs_an_outline_and_a_golf_course_must_be_dry(build, sources):
    folder = sources / "Remote-Sensing-Image-Classification-TerrainClassification/Images"
    for scene, numbers in (("river", (1, 2, 40)), ("golfcourse", (1, 54, 70))):
        for number in numbers:
            save(folder / scene / f"{scene}{number:02}.tif", grey(256))
    labels = {"us-rivers": f"river01 {SQUARE}\nriver40 {SQUARE}"}
    water = {name: bounds(image, "water") for name, image in build("us-rivers", labels).items()}
    assert water == {"river01": [(64, 64, 129, 129)], "golfcourse01": []}
    assert list(build("us-rivers-validation", labels)) == ["river40", "golfcourse70"]


def test_faint_water_is_the_outlined_rivers_and_lakes(build, sources):
    for name in ("d001", "d002"):
        save(sources / "RSSCN7/dRiverLake" / f"{name}.jpg", grey(256))
    images = build("faint-water", {"faint-water": f"d002 {SQUARE}"})
    assert list(images) == ["d002"]
    assert bounds(images["d002"], "water") == [(64, 64, 129, 129)]


@pytest.mark.usefixtures("refinery")
def test_lagoons_are_split_by_scene_and_say_nothing_of_tanks(build, sources):
    folder = sources / "Oiltank-Capacity-Detection/train"
    for patch in list(folder.iterdir()):
        shutil.copy(patch, patch.with_name("03" + patch.name[2:]))
    labels = {"lagoons": f"01_0_0 {SQUARE}\n03_0_0 {SQUARE}"}
    (image,) = build("lagoons", labels).values()
    assert bounds(image, "water") == [pytest.approx((99.5, 99.5, 200.5, 200.5), abs=1)]
    assert image.complete == {"aircraft", "water"}
    assert list(build("lagoons-validation", labels)) == ["03_0_0"]


def test_a_patch_of_moravia_with_a_roof_is_halved(build, sources):
    folder = sources / "Semantic-segmentation-of-aerial-images/Custom Dataset/Full version/Tile 1"
    for number, side in enumerate((40, 10)):
        colours = grey(128)
        colours[:side, :side] = (255, 225, 50)
        save(folder / "images" / f"A_{number}.jpg", grey(128))
        save(folder / "masks" / f"A_{number}.png", colours)
    (image,) = build("moravia-roofs", {}).values()
    assert bounds(image, "roof") == [(0, 0, 20, 20)]


def test_a_footprint_lands_on_its_web_map_tile(build, sources):
    folder = sources / "fAIr-models/data/sample/train"
    for x in (2**18, 2**18 + 1):
        save(folder / f"oam/OAM-{x}-{2**18}-19.tif", grey(512))
    # At the equator a pixel spans the same angle in both directions.
    ring = np.array([(500, -10), (540, -10), (540, -30), (500, -30), (500, -10)]) * 360 / 2**28
    features = [{"geometry": {"type": "Polygon", "coordinates": [ring.tolist()]}}] * 2
    (folder / "osm").mkdir()
    labels = folder / "osm/osm_features_ac7e343eb1faacd2.geojson"
    labels.write_text(json.dumps({"features": features}))
    (image,) = build("banepa-roofs", {}).values()
    assert bounds(image, "roof") == [pytest.approx((500, 10, 540, 30), abs=0.1)]


def test_landmarks_are_free_of_tanks_and_leave_out_the_listed_pictures(build, sources):
    for number in range(5):
        save(sources / f"testtensor/AID/Center/center_{number}.jpg", grey(150, 50 * number))
    (image,) = build("landmarks", {"landmarks": "Center: 1"}).values()
    assert image.read(()).image[[9, 9, 290, 290], [9, 290] * 2, 0].tolist() == [0, 100, 150, 200]
    assert (image.complete, len(image.objects)) == ({"aircraft", "ship", "tank"}, 0)


def test_each_stadium_has_its_pitch(build, sources):
    for number in range(4):
        save(sources / f"testtensor/AID/Stadium/stadium_{number}.jpg", grey(150))
    rows = "\n".join(f"aid-stadium_{number} {SQUARE}" for number in range(4))
    (image,) = build("stadiums", {"stadiums": rows}).values()
    corners = np.array(bounds(image, "sports"))[:, :2]
    assert corners == pytest.approx(np.array([(38, 38), (38, 188), (188, 38), (188, 188)]), abs=1)


def test_painted_lakes_are_labelled_where_they_darken_the_land(build, module, monkeypatch, sources):
    painted = module("object_sets.painted")
    monkeypatch.setattr(painted, "COUNT", 6)
    (sources / "testtensor").mkdir(parents=True)
    save(sources / "RSSCN7/dRiverLake/d001.jpg", grey(256, 40))
    for kind in {*painted.LANDS}:
        source = "RSSCN7" if kind[1].isupper() else "NPU-RESISC45-Classification"
        land = grey(384, 230)
        land[:16] = 0  # Without shadows the land would pass for hazy, and the water be lifted.
        save(sources / source / kind / "001.jpg", land)
    labels = {"inland-water": "rsscn7-d001 1010f010f0f010f0", "ground": ""}
    images = build("painted-lakes", labels).values()
    pixels = np.array([image.read(()).image.mean(axis=2) for image in images])
    water = np.array([mask(image, "water") for image in images if image.objects])
    pixels = pixels[[bool(image.objects) for image in images]]
    assert 0.02 < water.mean() < 0.5
    assert np.median(pixels[~water]) == pytest.approx(230, abs=3)
    assert (pixels[water] < 215).mean() > 0.95
