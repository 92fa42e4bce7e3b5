import numpy as np
import pytest
from affine import Affine
from PIL import Image
from rasterio.control import GroundControlPoint
from shapely import LineString, Point, Polygon

from rsisod.datasets.scene_labels import open_labelled
from rsisod.errors import InputError
from rsisod.scene import ReadOptions
from tests.datasets.rasters import (
    BOXES,
    GRID,
    WHOLE,
    Messages,
    pixels,
    truth,
    write_layer,
    write_raster,
)

ELSEWHERE = GRID @ Affine.translation(5000, 0)


def whole(images, labels, **options):
    (dataset,) = open_labelled(images, labels, ReadOptions(**options))
    return {name: value.numpy() for name, value in dataset[WHOLE].items()}


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", 32633), ("a.geojson", 4326), ("a.shp", 3857), ("a.fgb", 32634)]
)
def test_polygons_in_any_crs_land_on_their_pixels(image, tmp_path, name, crs):
    sample = whole([image], write_layer(tmp_path / name, crs=crs))
    np.testing.assert_array_equal(sample["mask"], truth())
    np.testing.assert_allclose(sample["image"], pixels() / 255, atol=1e-6)
    assert sample["valid"].all()


def test_polygons_land_on_a_scene_with_control_points(tmp_path, labels):
    corners = [(0, 0), (256, 0), (0, 128), (256, 128)]
    gcps = [GroundControlPoint(row, col, *GRID @ (col, row)) for col, row in corners]
    image = write_raster(tmp_path / "gcps.tif", pixels(), None, gcps=gcps)
    np.testing.assert_array_equal(whole([image], labels)["mask"], truth())


def test_nothing_outside_the_aoi_or_in_nodata_is_labelled(tmp_path, labels):
    values = pixels()
    values[:, 95:] = 7
    image = write_raster(tmp_path / "holed.tif", values, nodata=7)
    other = write_raster(tmp_path / "off the aoi.tif", values, ELSEWHERE)
    aoi = write_layer(tmp_path / "aoi.geojson", [(15, 0, 200, 128)], 4326)
    sample = whole([image, other], labels, aoi=aoi)
    known = truth([(15, 0, 200, 95)])
    np.testing.assert_array_equal(sample["valid"], known)
    np.testing.assert_array_equal(sample["mask"], truth() & known)
    assert sample["image"][2, :95].all()  # Imagery outside the AOI stays as context.


def test_invalid_polygons_are_repaired_and_counted(image, tmp_path):
    bow_tie = Polygon([(0, 40), (40, 80), (40, 40), (0, 80)])
    messages = Messages()
    labels = write_layer(tmp_path / "a.gpkg", [bow_tie, None, *BOXES])
    (dataset,) = open_labelled([image], labels, reporter=messages)
    assert messages[:2] == [
        f"{labels} has no geometry for feature 2",
        f"repaired 1 of the 21 polygons in {labels}",
    ]
    assert sum(shape.area for shape in dataset.objects) == pytest.approx(800 + truth().sum())


def test_scenes_are_brought_to_one_resolution(image, labels, tmp_path):
    fine = pixels().repeat(2, axis=1).repeat(2, axis=2)
    images = [write_raster(tmp_path / "fine.tif", fine, GRID @ Affine.scale(0.5)), image]
    assert [d.scene.width for d in open_labelled(images, labels)] == [512, 512]
    for dataset in open_labelled(images, labels, ReadOptions(resolution=1)):
        np.testing.assert_array_equal(dataset[WHOLE]["mask"], truth()[::2, ::2])


@pytest.mark.parametrize(
    ("values", "transform", "profile"),
    [
        (np.uint8(truth()), GRID, {}),
        (np.uint8(255) * truth(), GRID, {"nodata": 0}),
        (np.where(truth(), 1, np.nan).astype(np.float32), GRID, {"nodata": np.nan}),
        (np.uint8(truth()[::2, ::2]), GRID @ Affine.scale(2), {}),
        (np.uint8([[[200]], [[0]], [[0]]]) * truth(), GRID, {}),
        (np.uint8(truth()), GRID, {"crs": None}),
    ],
    ids=["0-1", "background as nodata", "NaN", "coarser", "red", "no CRS"],
)
def test_mask_rasters(image, tmp_path, values, transform, profile):
    sample = whole([image], write_raster(tmp_path / "m.tif", values, transform, **profile))
    np.testing.assert_array_equal(sample["mask"], truth())
    assert sample["valid"].all()


def test_ground_beyond_a_mask_or_in_its_nodata_is_unlabelled(image, tmp_path):
    values = np.uint8(truth()[:, :200])
    values[100:] = 255
    sample = whole([image], write_raster(tmp_path / "m.tif", values, nodata=255))
    np.testing.assert_array_equal(sample["valid"], truth([(0, 0, 200, 100)]))


def test_a_mask_in_degrees_with_no_object_is_background(image, tmp_path):
    write_raster(tmp_path / "masks" / "west.tif", np.uint8(truth()[:, :128]))
    degrees = Affine(0.01, 0, 14.9, 0, -0.01, 60.1)
    write_raster(tmp_path / "masks" / "wide.tif", np.zeros((20, 20), np.uint8), degrees, 4326)
    sample = whole([image], tmp_path / "masks")
    assert sample["valid"].all()
    assert sample["mask"].sum() == truth()[:, :128].sum()


def test_painted_masks_pair_by_name_with_the_tiles_of_a_mosaic(tmp_path):
    (tmp_path / "masks").mkdir()
    for name, left in ("west", 0), ("east", 128):
        part = np.s_[..., left : left + 128]
        place = GRID @ Affine.translation(left, 0)
        write_raster(tmp_path / "tiles" / f"{name}.tif", pixels()[part], place)
        Image.fromarray(truth()[part]).save(tmp_path / "masks" / f"{name}_mask.png")
    np.testing.assert_array_equal(whole([tmp_path / "tiles"], tmp_path / "masks")["mask"], truth())
    (tmp_path / "masks" / "east_mask.png").unlink()
    with pytest.raises(InputError, match=r"east\.tif has no mask"):
        open_labelled([tmp_path / "tiles"], tmp_path / "masks")


def test_unusable_masks_name_the_cause(image, tmp_path):
    mask = tmp_path / "m.tif"
    with pytest.raises(InputError, match=r"scene\.tif has no mask"):
        open_labelled([image], write_raster(mask, np.uint8(truth()), ELSEWHERE))
    with pytest.raises(InputError, match="marks no object on the imagery"):
        open_labelled([image], write_raster(mask, np.uint8(truth([]))))
    with pytest.raises(InputError, match="is 10×128 pixels and its image is 256×128"):
        open_labelled([image], write_raster(mask, np.uint8(truth()[:, :10]), crs=None))
    with pytest.raises(InputError, match="holds the images too"):
        open_labelled([image], image.parent)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([], "is an empty layer"),
        ([Point(5, 5), *BOXES], "1 of the 21 features .* are points or lines"),
        ([LineString([(0, 0), (9, 9)])], "points or lines"),
        ([(9000, 0, 9010, 10)], r"miss scene\.tif"),
    ],
)
def test_unusable_layers_name_the_cause(image, tmp_path, shapes, cause):
    with pytest.raises(InputError, match=cause):
        open_labelled([image], write_layer(tmp_path / "a.geojson", shapes))


def test_degrees_are_never_taken_for_pixels(tmp_path):
    Image.fromarray(pixels().transpose(1, 2, 0)).save(tmp_path / "photo.png")
    with pytest.raises(InputError, match="has no CRS"):
        open_labelled([tmp_path / "photo.png"], write_layer(tmp_path / "a.geojson", crs=4326))


def test_a_scene_without_labels_is_background_only_under_an_aoi(image, labels, tmp_path):
    images = [image, write_raster(tmp_path / "sea.tif", pixels(), ELSEWHERE)]
    with pytest.raises(InputError, match=r"miss sea\.tif: .*--aoi"):
        open_labelled(images, labels)
    both = ReadOptions(aoi=write_layer(tmp_path / "both.gpkg", [(0, 0, 6000, 128)]))
    assert [len(dataset.objects) for dataset in open_labelled(images, labels, both)] == [20, 0]
    with pytest.raises(InputError, match="marks no object inside the AOI"):
        open_labelled(images[1:], labels, both)


def test_a_painted_mask_follows_a_south_up_image(tmp_path):
    south_up = GRID @ Affine(1, 0, 0, 0, -1, 128)
    image = write_raster(tmp_path / "image.tif", pixels()[:, ::-1], south_up)
    Image.fromarray(truth()[::-1]).save(tmp_path / "mask.png")
    sample = whole([image], tmp_path / "mask.png")
    np.testing.assert_array_equal(sample["mask"], truth())
    np.testing.assert_array_equal(sample["image"][0] == 1, truth())


def test_tiles_with_different_wrong_tags_join_under_the_users_crs(tmp_path, labels):
    left = write_raster(tmp_path / "left.tif", pixels()[..., :128], crs="EPSG:32634")
    grid = GRID @ Affine.translation(128, 0)
    right = write_raster(tmp_path / "right.tif", pixels()[..., 128:], grid, "EPSG:32635")
    np.testing.assert_array_equal(whole([left, right], labels, crs="EPSG:32633")["mask"], truth())


@pytest.mark.parametrize("wrong", ["EPSG:25833", "EPSG:23033", "EPSG:32634", "EPSG:4326"])
def test_a_mask_with_its_images_wrong_tag_is_corrected_with_it(tmp_path, wrong):
    image = write_raster(tmp_path / "image.tif", pixels(), crs=wrong)
    mask = write_raster(tmp_path / "mask.tif", np.uint8(truth()), crs=wrong)
    np.testing.assert_array_equal(whole([image], mask, crs="EPSG:32633")["mask"], truth())


def test_a_mask_in_a_crs_of_its_own_keeps_it(tmp_path):
    image = write_raster(tmp_path / "image.tif", pixels(), crs="EPSG:32634")
    southern = Affine.translation(0, 10_000_000) @ GRID
    mask = write_raster(tmp_path / "mask.tif", np.uint8(truth()), southern, "EPSG:32733")
    np.testing.assert_array_equal(whole([image], mask, crs="EPSG:32633")["mask"], truth())


def test_a_mask_of_0_1_and_255_needs_its_nodata_tag(image, tmp_path):
    values = truth().astype(np.uint8)
    values[120:] = 255
    with pytest.raises(InputError, match="holds 0, 1 and 255"):
        whole([image], write_raster(tmp_path / "untagged.tif", values))
    sample = whole([image], write_raster(tmp_path / "tagged.tif", values, nodata=255))
    np.testing.assert_array_equal(sample["mask"], truth())


KINDS = ["roof", "pool", "roof", "Background"] * 5


def open_kinds(image, tmp_path, fields, **options):
    messages = Messages()
    labels = write_layer(tmp_path / "kinds.gpkg", **fields)
    (dataset,) = open_labelled([image], labels, reporter=messages, **options)
    return dataset, "\n".join(messages)


def boxes_of(*kinds):
    return truth([box for box, kind in zip(BOXES, KINDS, strict=True) if kind in kinds])


@pytest.mark.parametrize(("field", "asked"), [("use", "use"), ("use", "USE"), ("Class", "auto")])
def test_a_field_gives_the_classes(image, tmp_path, field, asked):
    dataset, said = open_kinds(image, tmp_path, {field: KINDS}, class_field=asked)
    assert dataset.classes == ("pool", "roof")
    np.testing.assert_array_equal(dataset[WHOLE]["mask"], boxes_of("pool") + 2 * boxes_of("roof"))
    assert dataset[WHOLE]["valid"].all()
    assert "5 polygons of kinds.gpkg are marked as background" in said


@pytest.mark.parametrize(("asked", "hint"), [(None, True), ("auto", True), ("none", False)])
def test_classes_are_merged_only_with_a_word_and_never_with_background(
    image, tmp_path, asked, hint
):
    fields = {"use": KINDS, "id": range(20), "height": [2.5, 3.5] * 10}
    dataset, said = open_kinds(image, tmp_path, fields, class_field=asked)
    assert dataset.classes == ("other",)
    np.testing.assert_array_equal(dataset[WHOLE]["mask"], boxes_of("pool", "roof"))
    assert ("holds pool, roof, which count as one kind: pass --class-field use" in said) == hint
    assert said.count("--class-field") == hint


def test_numbers_name_classes_and_polygons_without_one_are_other(image, tmp_path):
    fields = {"code": [7, 12, None, 0] * 5}
    dataset, said = open_kinds(image, tmp_path, fields, class_field="code", background=["0"])
    assert {name: len(group) for name, group in dataset.by_class().items()} == {
        "12": 5,
        "7": 5,
        "other": 5,
    }
    assert "5 polygons of kinds.gpkg have no code" in said


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"kind": KINDS}, "has no field 'use' for --class-field: choose one of kind"),
        ({"use": ["roof, flat"] * 20}, "has the value 'roof, flat'"),
        ({"use": ["background"] * 20}, "every polygon of kinds.gpkg is marked as background"),
        ({"use": range(80), "shapes": BOXES * 4}, "80 values, above the limit of 62 classes"),
    ],
)
def test_unusable_classes_name_the_cause(image, tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        open_kinds(image, tmp_path, fields, class_field="use")


@pytest.mark.parametrize("second", [1, 2])
def test_a_mask_with_class_numbers_is_merged_with_a_word(image, tmp_path, second):
    values = np.uint8(boxes_of("roof") + second * boxes_of("pool"))
    mask, messages = write_raster(tmp_path / "m.tif", values), Messages()
    open_labelled([image], mask, reporter=messages)
    assert ("count as one kind" in messages[-1]) == (second == 2)
    with pytest.raises(InputError, match="--class-field needs polygons"):
        open_labelled([image], mask, class_field="use")
