"""A user's vector layer as labels: valid polygons, by class."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from rsisod.channels import OTHER, Channel
from rsisod.errors import DatasetError, InputError
from rsisod.inputs import LayerLike
from rsisod.models.metadata import MAX_CHANNELS
from rsisod.progress import Reporter
from rsisod.scene import Scene, layer_name, read_layer
from rsisod.scene.aoi import cause_of_miss, for_grid, to_grid
from rsisod.scene.layers import as_text
from rsisod.scene.vector_files import name_features

Shapes: TypeAlias = NDArray[np.object_]

BACKGROUND = ("background",)
MAX_CLASSES = MAX_CHANNELS - 2  # A model may also have a saliency and a contact channel.
_CLASS_WORDS = ("class", "label", "categor", "type", "kind")


def read_features(given: LayerLike, keyword: str, reporter: Reporter) -> GeoDataFrame:
    """Read a layer's polygons with their attributes; invalid ones are repaired and counted.

    Raises:
        InputError: The file is unreadable, or holds points or lines.
    """
    layer, name = read_layer(given, keyword), layer_name(given, keyword, in_full=True)
    shapes = layer.geometry.to_numpy()
    drawn = ~(shapely.is_missing(shapes) | shapely.is_empty(shapes))
    if not drawn.all():
        reporter.message(f"{name} has no geometry for {name_features(layer.index[~drawn])}")
    layer, shapes = layer[drawn], shapes[drawn]
    if others := np.count_nonzero(shapely.get_dimensions(shapes) < 2):
        raise DatasetError(
            f"{others} of the {len(shapes)} features in {name} are points or lines: "
            "buffer them into polygons, or remove them"
        )
    if invalid := np.count_nonzero(~shapely.is_valid(shapes)):
        reporter.message(f"repaired {invalid} of the {len(shapes)} polygons in {name}")
    # The default method would turn the overlap of a multipolygon's parts into a hole.
    repaired = shapely.make_valid(shapely.force_2d(shapes), method="structure")
    return layer.set_geometry(repaired, crs=layer.crs)


class PolygonLabels:
    """A vector file's polygons, by class. `open_labelled` describes the arguments."""

    def __init__(
        self,
        labels: LayerLike,
        has_aoi: bool,
        class_field: str | None,
        background: Sequence[str],
        reporter: Reporter,
    ) -> None:
        self._name, self._has_aoi = layer_name(labels, "labels"), has_aoi
        self._layer = layer = read_features(labels, "labels", reporter)
        if not shapely.area(layer.geometry.to_numpy()).any():
            raise DatasetError(f"{self._name} is an empty layer: draw some objects, and save it")
        attributes = pd.DataFrame(layer.drop(columns=layer.geometry.name))
        self._classes = _read_classes(attributes, class_field, background, self._name, reporter)
        if not has_aoi:
            reporter.message("without --aoi, all imagery outside the polygons counts as background")

    def on_grid(
        self, scene: Scene, aoi: shapely.Geometry
    ) -> tuple[dict[str, Shapes], shapely.Geometry]:
        """Return a scene's objects by class, and its labelled ground."""
        shapes, crs = for_grid(self._layer, scene.georef)
        if crs and crs.is_geographic and not scene.georef.on_earth:
            raise DatasetError(
                f"{scene.name} has no CRS on the Earth, so {self._name} cannot be placed: "
                "give one with --crs"
            )
        objects = {
            name: to_grid(shapes[self._classes == name], crs, scene.georef)
            for name in np.unique(self._classes).tolist()
        }
        # A scene that holds only polygons marked as background is labelled too.
        if self._has_aoi or any(shapely.intersects(aoi, group).any() for group in objects.values()):
            return {name: group for name, group in objects.items() if name}, aoi
        remedy = cause_of_miss(shapes, crs, scene.georef) or (
            "check their CRS, leave it out, or cover it with --aoi to use it as background"
        )
        raise DatasetError(f"the polygons of {self._name} miss {scene.name}: {remedy}")


def _read_classes(
    attributes: pd.DataFrame,
    class_field: str | None,
    background: Sequence[str],
    name: str,
    reporter: Reporter,
) -> NDArray[np.str_]:
    """Return each feature's class, which is empty for background."""
    texts = {str(field): as_text(values) for field, values in attributes.items()}
    field = _choose_field(list(texts), class_field, name)
    marked = np.zeros(len(attributes), bool)
    for values in [texts[field]] if field else texts.values():
        marked |= np.isin(np.char.lower(values), [word.lower() for word in background])
    if marked.all():
        raise DatasetError(f"every polygon of {name} is marked as background: draw some objects")
    if marked.any():
        reporter.message(f"{marked.sum()} polygons of {name} are marked as background")
    if field is None:
        for other, values in texts.items():
            if class_field != "none" and _suggests_classes(attributes[other], values[~marked]):
                reporter.message(
                    f"the field {other} of {name} holds {_some(values[~marked])}, which count as "
                    f"one kind: pass --class-field {other} to tell them apart"
                )
        return np.where(marked, "", OTHER)
    if unnamed := np.count_nonzero(texts[field] == ""):
        reporter.message(f"{unnamed} polygons of {name} have no {field}, and count as {OTHER}")
    classes = np.where(marked, "", np.where(texts[field] == "", OTHER, texts[field]))
    _check_names(set(classes[~marked].tolist()), f"the field {field} of {name}")
    reporter.message(f"the field {field} of {name} gives the classes {_some(classes[~marked])}")
    return classes


def _choose_field(fields: list[str], wanted: str | None, name: str) -> str | None:
    if wanted is None or wanted in fields:
        return wanted
    if wanted == "none":
        return None
    sought = "class" if wanted == "auto" else wanted.lower()
    found = next((field for field in fields if field.lower() == sought), None)
    if found is None and wanted != "auto":
        remedy = f"choose one of {', '.join(fields)}" if fields else "it has no attributes"
        raise DatasetError(f"{name} has no field {wanted!r} for --class-field: {remedy}")
    return found


def _suggests_classes(column: pd.Series, texts: NDArray[np.str_]) -> bool:
    """Tell whether a field has a few values that repeat, or several and a name such as `type`."""
    count = len(set(texts.tolist()) - {""})
    if any(word in str(column.name).lower() for word in _CLASS_WORDS):
        return count > 1
    is_measure = column.convert_dtypes().dtype.kind in "fmM"
    return not is_measure and 1 < count <= min(np.count_nonzero(texts != "") / 2, MAX_CLASSES)


def _check_names(names: set[str], source: str) -> None:
    remedy = "name another with --class-field, or pass --class-field none to learn one kind"
    if len(names) > MAX_CLASSES:
        raise DatasetError(
            f"{source} has {len(names)} values, above the limit of {MAX_CLASSES} classes: {remedy}"
        )
    for name in sorted(names):
        try:
            Channel(name, "object")
        except InputError:
            raise DatasetError(
                f"{source} has the value {name!r}, and a class can neither be called all nor hold "
                f"a comma or a line break: change it, {remedy}"
            ) from None


def _some(values: NDArray[np.str_]) -> str:
    names = sorted(set(values.tolist()) - {""})
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
