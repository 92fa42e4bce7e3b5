"""Scoring found polygons against true ones."""

from functools import partial
from typing import Any

import numpy as np
import shapely
from geopandas import GeoDataFrame, GeoSeries
from pyproj import CRS

from rsisod.channels import OTHER
from rsisod.datasets.polygon_labels import BACKGROUND, read_features
from rsisod.errors import DatasetError, SceneError
from rsisod.evaluation.matching import Agreement, Labelled, compare_by_class
from rsisod.inputs import LayerLike
from rsisod.progress import Reporter
from rsisod.scene.crs import transform_points
from rsisod.scene.layers import class_names_of, crs_on_earth, is_bare, layer_name
from rsisod.scene.shapes import polygon_parts, side_of_x_axis

_EDGE_PIECES = 64


def score_layers(
    objects: LayerLike,
    truth: LayerLike,
    aoi: LayerLike | None,
    reporter: Reporter,
) -> dict[str, Any]:
    """Return object counts and ratios, the IoU of the two layers, and false alarms per km²."""
    given = {"objects": objects, "truth": truth} | ({} if aoi is None else {"aoi": aoi})
    frames = [read_features(layer, keyword, reporter) for keyword, layer in given.items()]
    if any(frame.crs for frame in frames):
        # Bare geometry is in the CRS of the first layer that has one.
        first = next(frame.crs for frame in frames if frame.crs)
        frames = [
            frame.set_crs(first if is_bare(frame) else crs_on_earth(frame), allow_override=True)
            for frame in frames
        ]
    layers = [_by_class(frame) for frame in frames]
    names = [layer_name(layer, keyword, in_full=True) for keyword, layer in given.items()]
    on_earth = _on_earth(names, layers)
    placed = _to_equal_area(names, layers) if on_earth else layers
    if not on_earth and {side_of_x_axis(layer.to_numpy()) for layer in layers} >= {1, -1}:
        reporter.message(
            "the layers lie on opposite sides of y = 0: if one was drawn in QGIS on a plain "
            "picture, detect with --crs qgis"
        )
    found, true, *ground = map(_objects, placed)
    found, true = _with_shared_classes(found, true, reporter)
    if aoi is not None:
        region = shapely.union_all(ground[0].polygons)
        if region.is_empty:
            raise DatasetError(f"{names[2]} holds no polygon: draw the ground to score")
        whole = len(found.polygons) + len(true.polygons)
        found, true = found.within(region), true.within(region)
        if whole and not len(found.polygons) + len(true.polygons):
            # Nothing missed and nothing invented would be a perfect score.
            raise DatasetError(
                f"no polygon of either layer lies in {names[2]}: check its place and its CRS"
            )
    else:
        region = shapely.oriented_envelope(
            shapely.GeometryCollection([*found.polygons, *true.polygons])
        )
        reporter.message("without --aoi, the ground scored is the rectangle around both layers")

    by_class = compare_by_class(found, true)
    agreement = sum(by_class.values(), Agreement())
    area = region.area / 1e6 if on_earth else None
    return {
        **agreement.counts.figures(),
        "iou": agreement.iou,
        "false_alarms_per_km2": agreement.counts.false_positives / area if area else None,
        "area_km2": area,
        "classes": {
            name: {**a.counts.figures(), "iou": a.iou} for name, a in by_class.items() if name
        },
    }


def _by_class(layer: GeoDataFrame) -> GeoSeries:
    """Return a layer's features, indexed by class, without those marked as background."""
    names = np.char.lower(class_names_of(layer))
    return layer.geometry.set_axis(names)[~np.isin(names, BACKGROUND)]


def _objects(layer: GeoSeries) -> Labelled:
    """Make an object of each part of each feature."""
    parts = {name: polygon_parts(rows.to_numpy()) for name, rows in layer.groupby(level=0)}
    classes = np.array([*parts], object).repeat([len(shapes) for shapes in parts.values()])
    return Labelled(np.concatenate([np.empty(0, object), *parts.values()]), classes)


def _with_shared_classes(
    found: Labelled, truth: Labelled, reporter: Reporter
) -> tuple[Labelled, Labelled]:
    """Keep the classes only if the two layers name theirs alike."""
    ours, theirs = (set(np.asarray(layer.classes)) - {OTHER} for layer in (found, truth))
    if ours & theirs:
        for names, option in (ours - theirs, "--objects"), (theirs - ours, "--truth"):
            if names:
                reporter.message(f"only {option} has {', '.join(sorted(names))}, so none can match")
        return found, truth
    if ours and theirs:
        reporter.message("the layers have no class in common, so classes are ignored")
    return Labelled(found.polygons), Labelled(truth.polygons)


def _on_earth(names: list[str], layers: list[GeoSeries]) -> bool:
    """Tell whether the layers have a CRS; refuse a mixture."""
    filled = [(name, layer) for name, layer in zip(names, layers, strict=True) if len(layer)]
    unplaced = [name for name, layer in filled if layer.crs is None]
    if 0 < len(unplaced) < len(filled):
        raise DatasetError(f"{unplaced[0]} has no CRS and another layer has one: assign it one")
    return bool(filled) and not unplaced


def _to_equal_area(names: list[str], layers: list[GeoSeries]) -> list[GeoSeries]:
    """Project to ground metres around one of the polygons."""
    crs, placed = None, []
    for number, (name, layer) in enumerate(zip(names, layers, strict=True)):
        shapes = layer.to_numpy()
        if number == 2:  # An AOI's long straight edges bend in another projection.
            shapes = shapely.segmentize(shapes, shapely.length(shapes) / _EDGE_PIECES)
        if len(shapes):
            try:
                crs = crs or _equal_area_around(shapes[0], layer.crs)
                move = partial(transform_points, source=layer.crs, target=crs)
                shapes = shapely.transform(shapes, move)
            except SceneError as error:
                raise DatasetError(f"{name}: {error}") from None
        placed.append(GeoSeries(shapes, layer.index))
    return placed


def _equal_area_around(shape: shapely.Geometry, crs: CRS) -> CRS:
    ((lon, lat),) = transform_points(shapely.get_coordinates(shape)[:1], crs, CRS.from_epsg(4326))
    return CRS(proj="laea", lat_0=lat, lon_0=lon, datum="WGS84", title="ground metres")
