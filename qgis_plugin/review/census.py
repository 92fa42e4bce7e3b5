"""One pass over a layer of objects, for all that the panel shows of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsSpatialIndex,
    QgsVectorLayerFeatureSource,
)

from .shapes import Found, class_of, same_object, speaks_against


@dataclass
class Census:
    """What a layer holds, with its unsaved edits.

    Attributes:
        counts: The number of objects of each class.
        areas: Their area, in `unit`.
        doubtful: The score and the id of each object that has a score, the weakest first.
        free: The indices of the candidates that are neither in the layer nor a mistake.
    """

    counts: Counter[str] = field(default_factory=Counter)
    areas: Counter[str] = field(default_factory=Counter)
    unit: str = ""
    doubtful: list[tuple[float, int]] = field(default_factory=list)
    free: set[int] = field(default_factory=set)


def take_census(
    source: QgsVectorLayerFeatureSource, candidates: Sequence[Found], mistakes: Sequence[Found]
) -> Census:
    """Read a snapshot of the layer. This may run on any thread."""
    names = source.fields().names()
    area, unit = ("area_px", "px²") if "area_px" in names else ("area_m2", "m²")
    census = Census(unit=unit if area in names else "", free=set(range(len(candidates))))
    index, kinds = QgsSpatialIndex(), [each.columns["class"] for each in candidates]
    for number, candidate in enumerate(candidates):
        index.addFeature(number, candidate.geometry.boundingBox())

    def matches(polygon: QgsGeometry, name: str) -> list[int]:
        near = census.free.intersection(index.intersects(polygon.boundingBox()))
        return [n for n in near if same_object(candidates[n].geometry, polygon, kinds[n] == name)]

    request = QgsFeatureRequest()
    if not candidates:
        request.setFlags(QgsFeatureRequest.Flag.NoGeometry)
    for feature in source.getFeatures(request):
        name = class_of(feature)
        census.counts[name] += 1
        census.areas[name] += _number(feature, area) or 0
        if (score := _number(feature, "score")) is not None:
            census.doubtful.append((score, feature.id()))
        if candidates:
            census.free.difference_update(matches(feature.geometry(), name))
    for mistake in mistakes:
        same = matches(mistake.geometry, mistake.columns["class"])
        census.free.difference_update(n for n in same if speaks_against(mistake, kinds[n]))
    census.doubtful.sort()
    return census


def _number(feature: QgsFeature, name: str) -> float | None:
    index = feature.fieldNameIndex(name)
    value = feature[index] if index >= 0 else None
    return value if isinstance(value, (int, float)) else None
