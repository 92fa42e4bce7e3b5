"""Classes, objects that touch, and objects that several scales find."""

import numpy as np
import pytest
import shapely
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize
from shapely.affinity import rotate

from rsisod.channels import Channel
from rsisod.errors import InputError
from rsisod.options import ObjectOptions
from tests.vector.helpers import assert_identical, objects_in

CHANNELS = (
    Channel(),
    Channel("ship", "object", coarse_min_area=16),
    Channel("car", "object", on_request=True, max_scale=1),
    Channel("water", "region", coarse_min_area=16),
    Channel("contact", "contact"),
)


def maps(side, scale=1, **shapes):
    """Probabilities at a scale from (value, left, top, right, bottom) on the working grid."""
    names = [c.name for c in CHANNELS if scale <= (c.max_scale or scale)]
    values = np.zeros((len(names), side // scale, side // scale))
    for name, boxes in shapes.items():
        for value, *box in boxes:
            left, top, right, bottom = (edge // scale for edge in box)
            values[names.index(name), top:bottom, left:right] = value
    return values


def listed(passes, channels=CHANNELS, crs=None, **options):
    found = objects_in(passes, channels, ObjectOptions(simplify=0, **options), (7, 9), crs)
    return list(zip(found.columns["class"], shapely.area(found.geometry).tolist(), strict=True))


def test_touching_objects_share_the_band_between_them():
    values = maps(
        40, ship=[(0.9, 5, 5, 35, 15)], contact=[(0.9, 13, 3, 17, 17), (0.9, 23, 3, 27, 17)]
    )
    found = objects_in({1: values}, CHANNELS, size=(8, 15))
    assert shapely.bounds(found.geometry).tolist() == [[x, 5, x + 10, 15] for x in (5, 15, 25)]


def test_a_contact_line_that_does_not_cut_through_leaves_no_trace():
    assert listed({1: maps(40, ship=[(0.9, 5, 5, 35, 15)], contact=[(0.9, 13, 3, 17, 11)])}) == [
        ("ship", 300)
    ]


def test_water_loses_its_specks_and_keeps_its_island_and_a_ship_keeps_its_hole():
    holes = [(0, 8, 8, 11, 11), (0, 20, 8, 25, 13)]
    assert listed({1: maps(40, water=[(0.9, 5, 5, 35, 15), *holes])}) == [("water", 300 - 25)]
    assert listed({1: maps(40, ship=[(0.9, 5, 5, 35, 15), *holes])}) == [("ship", 300 - 25 - 9)]


def test_water_is_not_cut_by_contact():
    values = maps(40, water=[(0.9, 5, 5, 35, 15)], contact=[(0.9, 13, 3, 17, 17)])
    assert listed({1: values}) == [("water", 300)]


@settings(max_examples=40)
@given(st.integers(0, 999), st.tuples(st.integers(2, 14), st.integers(2, 30)), st.randoms())
def test_blocks_change_nothing_with_classes_contact_and_scales(seed, size, random):
    rng = np.random.default_rng(seed)

    def noise(count, side):
        values = rng.random((count, side // 2, side // 2)).repeat(2, 1).repeat(2, 2)
        return 0.7 * values + 0.3 * rng.random(values.shape)

    passes = {1: noise(5, 28), 2: noise(4, 14)}
    options = ObjectOptions(simplify=0, min_area=0, classes=["all"])
    whole = objects_in(passes, CHANNELS, options)
    shuffled = objects_in(passes, CHANNELS, options, size, order=lambda w: random.sample(w, len(w)))
    assert len(whole) > 3
    assert shapely.is_valid(whole.geometry).all()
    assert_identical(shuffled, whole)


def test_classes_that_touch_stay_apart_and_the_likelier_takes_a_shared_pixel():
    values = maps(40, ship=[(0.7, 0, 5, 20, 15)], car=[(0.8, 18, 5, 27, 15)])
    assert listed({1: values}, classes=["all"]) == [("ship", 180), ("car", 90)]
    assert listed({1: values}) == [("ship", 180)]
    assert listed({1: values}, classes=["car"]) == [("car", 90)]
    with pytest.raises(InputError, match=r"no class 'boat'.*other, ship, car, water or all"):
        listed({1: values}, classes=["boat"])


def test_what_stands_out_is_other_unless_it_is_part_of_something_named():
    values = maps(
        60,
        saliency=[(0.9, 2, 2, 32, 32), (0.9, 45, 45, 55, 55), (0.9, 42, 3, 56, 13)],
        water=[(0.9, 5, 5, 29, 29), (0, 12, 12, 18, 18)],
        car=[(0.9, 44, 5, 54, 11)],
    )
    # Neither the pond with its bank nor the unwanted car with its rim, but the thing on its own.
    assert listed({1: values}) == [("water", 540), ("other", 100)]


def test_what_stands_out_stays_whole_beside_a_small_or_a_rejected_object():
    values = maps(60, saliency=[(0.9, 5, 5, 45, 45)], car=[(0.9, 40, 10, 48, 14)])
    assert listed({1: values}) == listed({1: values}, min_area=50) == [("other", 1600)]
    values = maps(60, saliency=[(0.9, 5, 5, 45, 45)], ship=[(0.6, 8, 8, 42, 42)])
    assert listed({1: values}, min_score=0.8) == [("other", 1600)]
    assert listed({1: values}) == [("ship", 34**2)]


def test_an_island_stays_and_a_coarse_pond_yields_to_a_surer_object_of_its_size():
    island = (16, 16, 32, 32)
    values = maps(64, saliency=[(0.9, *island)], water=[(0.9, 4, 4, 60, 60), (0, *island)])
    assert listed({1: values}) == [("water", 56**2 - 256), ("other", 256)]
    passes = {1: maps(64, ship=[(0.99, *island)]), 4: maps(64, 4, water=[(0.6, *island)])}
    assert listed(passes) == [("ship", 256)]


def test_a_ship_lies_on_the_water_and_open_sea_is_background():
    values = maps(40, ship=[(0.6, 5, 5, 15, 15)], water=[(0.99, 0, 0, 40, 30)])
    assert listed({1: values}) == [("ship", 100)]
    assert listed({1: values}, classes=["ship", "water"]) == [("water", 1100), ("ship", 100)]
    assert listed({1: maps(40, water=[(0.99, 0, 10, 40, 20)])}) == [("water", 400)]


@pytest.mark.parametrize(
    ("fine", "coarse", "areas"),
    [
        ([(0.9, 9, 9, 55, 23)], 0.9, [644]),  # the finer outline
        ([(0.7, 8, 8, 20, 24), (0.7, 44, 8, 56, 24)], 0.95, [768]),  # fragments of a large ship
        ([(0.95, x, 8, x + 14, 24) for x in (8, 24, 40)], 0.8, [224] * 3),  # boats in a row
        ([(0.9, 30, 40, 36, 46)], 0.9, [768, 36]),  # each scale finds its own
    ],
)
def test_an_object_that_two_scales_find_comes_once(fine, coarse, areas):
    passes = {1: maps(64, ship=fine), 4: maps(64, 4, ship=[(coarse, 8, 8, 56, 24)])}
    assert listed(passes) == [("ship", area) for area in areas]


def test_a_lake_has_the_finer_shore_and_the_coarser_middle():
    shore = maps(
        128, water=[(0.9, 18, 18, 110, 110), (0, 30, 30, 98, 98)], ship=[(0.9, 60, 60, 66, 66)]
    )
    passes = {1: shore, 4: maps(128, 4, water=[(0.8, 16, 16, 112, 112)])}
    assert listed(passes) == [("water", 92**2), ("ship", 36)]


def test_a_length_that_the_class_cannot_have_is_ruled_out_where_metres_are_known():
    channels = [Channel("ship", "object", lengths=(4, 12))]
    values = np.zeros((1, 40, 40))
    values[0, 2:7, 2:7] = values[0, 10:15, 2:22] = values[0, 20:25, 2:32] = 1
    assert listed({1: values}, channels, "EPSG:32633") == [("ship", 25)]
    assert len(listed({1: values}, channels)) == 3


@pytest.mark.parametrize("bearing", [0, 27, 64, 90, 141])
def test_an_aircraft_is_measured_along_its_fuselage(bearing):
    wings = shapely.Polygon([(0, -12), (44, 14), (44, 18), (0, 4), (-44, 18), (-44, 14)])
    jet = shapely.union_all([shapely.box(-4, -40, 4, 40), wings, shapely.box(-14, 33, 14, 40)])
    turned = rotate(jet, bearing, (0, 0))
    mask = rasterize([turned], (128, 128), transform=Affine.translation(-64, -64))
    channels = [Channel("aircraft", "object", symmetric=True)]
    row = objects_in({1: mask[None]}, channels, ObjectOptions()).to_frame().iloc[0]
    assert (row.bearing - bearing + 90) % 180 - 90 == pytest.approx(0, abs=2)
    assert (row.length_px, row.width_px) == pytest.approx((80, 88), abs=2.5)


def test_a_contact_line_that_ends_just_short_of_the_edge_still_parts():
    values = maps(40, ship=[(0.9, 5, 5, 35, 25)], contact=[(0.9, 18, 7, 22, 23)])
    assert listed({1: values}) == [("ship", 300)] * 2


@settings(max_examples=30)
@given(st.integers(0, 999), st.tuples(st.integers(4, 14), st.integers(4, 14)))
def test_blocks_change_nothing_where_long_lines_part_large_objects(seed, size):
    rng = np.random.default_rng(seed)
    across = [
        (0.9, rng.integers(4, 10), y, rng.integers(38, 44), y + 3) for y in rng.integers(8, 36, 2)
    ]
    down = [
        (0.9, x, rng.integers(4, 10), x + 3, rng.integers(38, 44)) for x in rng.integers(8, 36, 2)
    ]
    passes = {1: maps(48, ship=[(0.9, 5, 5, 43, 43)], contact=across + down)}
    assert_identical(objects_in(passes, CHANNELS, size=size), objects_in(passes, CHANNELS))
