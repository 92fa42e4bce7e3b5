import random
import tracemalloc

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize, shapes
from rasterio.windows import Window

from rsisod.channels import Channel
from rsisod.errors import InputError
from rsisod.options import ObjectOptions
from rsisod.scene import Block
from rsisod.vector import Vectorizer
from tests.vector.helpers import (
    EXACT,
    NORTH_UP,
    ROTATED,
    SALIENCY,
    TRACE,
    assert_identical,
    blocks_of,
    grid,
    join,
    objects_of,
    two_objects,
)


@st.composite
def scenes(draw):
    """Noise near the density at which objects span the scene, with holes and point contacts."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.integers(1, 36)), draw(st.integers(1, 36))
    probability = rng.random(shape, np.float32) ** draw(st.sampled_from([0.3, 0.7, 1]))
    return probability, rng.random(shape) >= draw(st.sampled_from([0, 0.02]))


block_sizes = st.tuples(st.integers(1, 12), st.integers(3, 40))


@settings(max_examples=60)
@given(scenes(), block_sizes, st.sampled_from([NORTH_UP, ROTATED]), st.randoms())
def test_exact_polygons_are_those_of_the_whole_array(scene, size, transform, order):
    probability, valid = scene
    blocks = blocks_of(probability, valid, size)
    order.shuffle(blocks)
    found = join(blocks, grid(valid.shape, transform=transform))

    mask = (probability > 0.5) & valid
    whole = [shapely.geometry.shape(outline) for outline, _ in shapes(mask.view("u1"), mask)]
    in_pixels = shapely.transform(
        found.geometry, lambda xy: np.round(~transform @ tuple(xy.T), 5).T + 0.0
    )
    assert sorted(p.normalize().wkt for p in in_pixels) == sorted(p.normalize().wkt for p in whole)
    assert shapely.is_valid(found.geometry).all()

    outside = np.pad(~valid, 1, constant_values=True)
    exposed = outside[:-2, 1:-1] | outside[2:, 1:-1] | outside[1:-1, :-2] | outside[1:-1, 2:]
    for index, polygon in enumerate(in_pixels):
        inside = rasterize([polygon], mask.shape) > 0
        assert found.columns["score"][index] == pytest.approx(probability[inside].mean(), abs=1e-6)
        assert found.columns["score_max"][index] == probability[inside].max()
        assert found.columns["truncated"][index] == exposed[inside].any()


@given(scenes(), block_sizes, st.sampled_from([None, 0.6, 3]), st.randoms())
def test_simplified_result_is_valid_and_the_same_for_any_blocks(scene, size, simplify, order):
    georef = grid(scene[0].shape, transform=ROTATED)
    options, small = ObjectOptions(simplify=simplify), [Channel(min_area=2)]
    blocks = blocks_of(*scene, size)
    order.shuffle(blocks)
    found = join(blocks, georef, options, channels=small)
    assert_identical(found, join(blocks_of(*scene), georef, options, channels=small))
    assert shapely.is_valid(found.geometry).all()
    exact = join(blocks_of(*scene), georef, ObjectOptions(simplify=0), channels=small)
    holes = shapely.get_num_interior_rings
    assert holes(found.geometry).tolist() == holes(exact.geometry).tolist()


def test_blocks_never_added_count_as_invalid():
    probability = np.random.default_rng(1).random((30, 30)) ** 0.7
    region = Window(3, 4, 24, 24)
    blocks = blocks_of(probability, size=(8, 8), region=region)
    kept = random.Random(0).sample(blocks, 5)
    valid = np.zeros((30, 30), bool)
    for block in kept:
        valid[block.window.toslices()] = True
    georef = grid((30, 30))
    assert_identical(join(kept, georef, region=region), join(blocks_of(probability, valid), georef))


def test_a_pixel_at_the_threshold_is_background():
    probability = np.array([[0.3, 0.31]])
    found = objects_of(probability, options=ObjectOptions(threshold=0.3, min_area=0, simplify=0))
    assert shapely.area(found.geometry).tolist() == [0.25]


@pytest.mark.parametrize(
    ("options", "crs", "scores"),
    [
        ({}, "EPSG:32633", [0.75, 1]),
        ({"min_score": 0.75}, "EPSG:32633", [0.75, 1]),
        ({"min_score": 0.8}, "EPSG:32633", [1]),
        ({"min_score": 0.9, "sensitivity": 3}, "EPSG:32633", [0.75, 1]),
        ({"min_score": 0.6, "sensitivity": 0.5}, "EPSG:32633", [1]),
        ({"pixels": 50}, "EPSG:32633", [0.75, 1]),
        ({"pixels": 51}, "EPSG:32633", [0.75]),
        ({"min_area": 12, "pixels": 1000}, "EPSG:32633", [0.75, 1]),
        ({"min_area": 13}, "EPSG:32633", [0.75]),
        ({"max_area": 13}, "EPSG:32633", [1]),
        ({"max_area": 299}, None, [1]),
        ({"min_area": 50}, None, [0.75, 1]),
        ({"min_area": 51}, None, [0.75]),
    ],
)
def test_filters(options, crs, scores):
    channels = [Channel(min_area=options.get("pixels", 16))]
    found = two_objects(options=ObjectOptions.pick(options), crs=crs, channels=channels)
    assert found.columns["score"].tolist() == scores


def test_filters_apply_after_joining():
    probability = np.zeros((8, 40))
    probability[3, :] = 0.6
    probability[3, 39] = 0.99
    options = ObjectOptions(min_score=0.9, simplify=0)
    found = join(
        blocks_of(probability, size=(4, 4)), grid((8, 40)), options, channels=[Channel(min_area=40)]
    )
    assert shapely.area(found.geometry).tolist() == [10]


@pytest.mark.parametrize("radius", [2.5, 5, 12, 60])
def test_default_simplification_is_light(radius):
    rows, cols = np.mgrid[:130, :130]
    disc = np.hypot(rows - 64.3, cols - 65.1) < radius
    exact = objects_of(disc, None, Affine.identity()).geometry[0]
    light = objects_of(disc, None, Affine.identity(), ObjectOptions()).geometry[0]
    assert light.hausdorff_distance(exact) <= 1
    assert light.area == pytest.approx(exact.area, rel=0.05)
    if radius > 10:
        assert len(light.exterior.coords) < len(exact.exterior.coords) / 2


def test_default_simplification_keeps_a_thin_line_whole():
    probability = np.zeros((5, 30))
    probability[2, 3:23] = 1
    assert objects_of(probability, options=ObjectOptions()).geometry[0].area == 5


@pytest.mark.parametrize(("pixel", "vertices"), [(1, 5), (10, 9)])
def test_simplify_is_in_ground_metres(pixel, vertices):
    probability = np.zeros((60, 60))
    probability[10:50, 10:50] = probability[8:10, 20:40] = 1
    transform = Affine(pixel, 0, 500_000, 0, -pixel, 5_000_000)
    found = objects_of(probability, transform=transform, options=ObjectOptions(simplify=4))
    assert len(found.geometry[0].exterior.coords) == vertices


def test_an_object_is_returned_by_the_block_that_finishes_it():
    probability = np.zeros((10, 40))
    probability[2:4, 2:4] = probability[6:8, 5:25] = 1
    vectorizer = Vectorizer(grid((10, 40)), Window(0, 0, 40, 10), SALIENCY, EXACT, "scene")
    blocks = blocks_of(probability, size=(10, 10))
    assert [len(vectorizer.add(TRACE(block, block.window))) for block in blocks] == [1, 0, 1, 0]
    assert sum(map(len, vectorizer.finish())) == 0


def test_memory_does_not_grow_with_finished_objects():
    rows, cols = np.mgrid[:64, :64]
    dots = (((rows + 1) % 8 < 3) & ((cols + 1) % 8 < 3)).astype(np.float32)
    region = Window(0, 0, 128, 64 * 40)
    vectorizer = Vectorizer(grid((64 * 40, 128), None), region, SALIENCY, EXACT, "scene")
    held = []
    tracemalloc.start()
    for row in range(40):
        for col in range(2):
            box = Window(64 * col, 64 * row, 64, 64)
            vectorizer.add(TRACE(Block(box, dots[None], dots >= 0), box))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-2] - held[9] < 100_000


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threshold", 50),
        ("threshold", np.nan),
        ("min_score", -1),
        ("min_area", -1),
        ("simplify", np.inf),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(InputError, match="--" + name.replace("_", "-")):
        ObjectOptions(**{name: value})
