"""Counting found, invented and missed objects."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

MATCH_IOU = 0.5  # Above one half, an object can match only one of several disjoint others.
MATCH_BOX_IOU = 0.3  # Published boxes are loose.
_SLIVER = 1e-3  # An object with a smaller share inside a region merely touches it.

Shapes = NDArray[np.object_]


@dataclass(frozen=True)
class Counts:
    """Outcomes of matching objects. They add up: `sum(counts, Counts())`.

    A ratio with nothing to count is 1: finding nothing where there is nothing is right.
    """

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.true_positives + other.true_positives,
            self.false_positives + other.false_positives,
            self.false_negatives + other.false_negatives,
        )

    @property
    def precision(self) -> float:
        """The share of found objects that are true."""
        return self._share(self.false_positives)

    @property
    def recall(self) -> float:
        """The share of true objects that are found."""
        return self._share(self.false_negatives)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return self._share((self.false_positives + self.false_negatives) / 2)

    def figures(self) -> dict[str, float]:
        """Return the ratios and the counts by name."""
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, **vars(self)}

    def _share(self, errors: float) -> float:
        if self.true_positives:
            return self.true_positives / (self.true_positives + errors)
        return 0.0 if self.false_positives or self.false_negatives else 1.0


@dataclass(frozen=True)
class Agreement:
    """How found polygons agree with true ones, in counts and in area. They add up."""

    counts: Counts = Counts()
    shared: float = 0.0
    union: float = 0.0

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(
            self.counts + other.counts, self.shared + other.shared, self.union + other.union
        )

    @property
    def iou(self) -> float:
        """The area that both cover, over the area that either does."""
        return self.shared / self.union if self.union else 1.0


class Labelled(NamedTuple):
    """Polygons, and the class of each if they have classes."""

    polygons: Shapes
    classes: NDArray[np.object_] | None = None

    def select(self, rows: NDArray[np.bool_]) -> "Labelled":
        """Return some of them."""
        return Labelled(self.polygons[rows], None if self.classes is None else self.classes[rows])

    def within(self, region: shapely.Geometry) -> "Labelled":
        """Clip them to `region`, without those that merely touch it."""
        inside = shapely.intersection(self.polygons, region)
        least = _SLIVER * np.minimum(shapely.area(self.polygons), region.area)
        return Labelled(inside, self.classes).select(shapely.area(inside) > least)


def compare_polygons(found: Labelled, truth: Labelled) -> Agreement:
    """Compare two sets of polygons: class by class if both have classes, and else as they are."""
    return sum(compare_by_class(found, truth).values(), Agreement())


def compare_by_class(found: Labelled, truth: Labelled) -> dict[str | None, Agreement]:
    """Return the agreement of each class or, unless both sets have classes, of None."""
    if found.classes is None or truth.classes is None:
        return {None: _compare(found.polygons, truth.polygons)}
    return {
        name: _compare(found.polygons[found.classes == name], truth.polygons[truth.classes == name])
        for name in sorted({*found.classes, *truth.classes})
    }


def match_polygons(found: Shapes, truth: Shapes) -> Counts:
    """Pair polygons one to one at IoU > 0.5, best first; a duplicate is a false positive."""
    matched = len(_pair_off(found, truth, np.nextafter(MATCH_IOU, 1)))
    return Counts(matched, len(found) - matched, len(truth) - matched)


def match_boxes(found: Shapes, truth: Shapes, optional: NDArray[np.bool_]) -> Counts:
    """Pair the bounds of polygons with true boxes one to one at IoU ≥ 0.3, best first.

    An `optional` box need not be found. An object that pairs with one, or lies mostly inside one,
    is not counted.
    """
    boxes = shapely.envelope(found)
    pairs = _pair_off(boxes, truth, MATCH_BOX_IOU)
    matched = sum(not optional[box] for box in pairs.values())
    left, _, shared = _overlaps(boxes, truth[optional])
    inside = left[shared > shapely.area(boxes[left]) / 2]
    false = len(found) - len({*pairs, *inside.tolist()})
    return Counts(matched, false, int(np.count_nonzero(~optional)) - matched)


def _pair_off(found: Shapes, truth: Shapes, least_iou: float) -> dict[int, int]:
    left, right, shared = _overlaps(found, truth)
    iou = shared / (shapely.area(found[left]) + shapely.area(truth[right]) - shared)
    pairs: dict[int, int] = {}
    taken = set()
    for pair in np.argsort(-iou, kind="stable")[: np.count_nonzero(iou >= least_iou)]:
        if left[pair] not in pairs and right[pair] not in taken:
            pairs[int(left[pair])] = int(right[pair])
            taken.add(right[pair])
    return pairs


def _compare(found: Shapes, truth: Shapes) -> Agreement:
    first, second = _dissolved(found), _dissolved(truth)
    shared = float(_overlaps(first, second)[2].sum())
    union = float(shapely.area(first).sum() + shapely.area(second).sum()) - shared
    return Agreement(match_polygons(found, truth), shared, union)


def _dissolved(shapes: Shapes) -> Shapes:
    """Cover the same ground without overlaps. A union is slow, so lone polygons are spared it."""
    one, other = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    meets = np.isin(np.arange(len(shapes)), one[one != other])
    return np.append(shapes[~meets], shapely.get_parts(shapely.union_all(shapes[meets])))


def _overlaps(first: Shapes, second: Shapes) -> tuple[Any, Any, Any]:
    """Return the indices of the polygons that meet, and the areas that they share."""
    left, right = shapely.STRtree(second).query(first, predicate="intersects")
    return left, right, shapely.area(shapely.intersection(first[left], second[right]))
