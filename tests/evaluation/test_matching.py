import numpy as np
import pytest
import shapely

from rsisod.evaluation.matching import (
    Counts,
    Labelled,
    compare_polygons,
    match_boxes,
    match_polygons,
)


def boxes(*bounds):
    return shapely.box(*np.reshape(bounds, (-1, 4)).T)


@pytest.mark.parametrize(
    ("found", "truth", "expected"),
    [
        (boxes((0, 0, 10, 6)), boxes((0, 0, 10, 10)), Counts(1, 0, 0)),
        (boxes((0, 0, 10, 5)), boxes((0, 0, 10, 10)), Counts(0, 1, 1)),  # exactly one half
        (boxes((0, 0, 5, 5), (0, 0, 5, 4)), boxes((0, 0, 5, 5)), Counts(1, 1, 0)),  # twice
        (boxes((0, 0, 4, 21)), boxes((0, 0, 4, 10), (0, 11, 4, 21)), Counts(0, 1, 2)),  # merged
        (boxes(), boxes(), Counts()),
    ],
)
def test_match_polygons(found, truth, expected):
    assert match_polygons(found, truth) == expected


def test_boxes_are_loose_and_a_crowd_counts_neither_way():
    truth = boxes((0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10), (60, 0, 90, 30), (95, 0, 99, 4))
    optional = np.array([False, False, True, True, True])
    found = boxes((0, 0, 10, 3), (20, 0, 30, 2), (40, 0, 50, 10), (58, 0, 66, 4), (54, 9, 62, 13))
    assert match_boxes(found, truth, optional) == Counts(1, 2, 1)


def test_classes_count_only_where_both_sides_have_them():
    shapes = boxes((0, 0, 2, 2), (5, 5, 7, 7))
    truth = Labelled(shapes, np.array(["roof", "pool"], object))
    wrong = compare_polygons(Labelled(shapes, np.array(["roof", "roof"], object)), truth)
    assert (wrong.counts, wrong.iou) == (Counts(1, 1, 1), 1 / 3)
    assert compare_polygons(Labelled(shapes), truth).counts == Counts(2, 0, 0)


def test_counts_add_up():
    total = sum([Counts(1, 1, 0), Counts(2, 0, 3)], Counts())
    assert (total.precision, total.recall, total.f1) == (0.75, 0.5, 0.6)
    assert (Counts().f1, Counts(0, 0, 2).f1) == (1, 0)


def test_ground_under_two_polygons_of_a_layer_counts_once_beside_a_lone_one():
    found = shapely.box([0, 1, 10], 0, [2, 3, 11], 1)
    truth = shapely.box([0, 10], 0, [2, 12], 1)
    agreement = compare_polygons(Labelled(found), Labelled(truth))
    assert (agreement.shared, agreement.union) == (3, 5)
