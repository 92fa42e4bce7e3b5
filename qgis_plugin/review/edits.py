"""Changing a layer of objects, always through its edit buffer, so that Undo and Save work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)

from ..measures import MEASURES, PIXEL_MEASURES
from ..results import show_classes, style_classes
from ..scene import Scene
from .shapes import Found, class_of, shared_area

REPLACING_IOU = 0.5
RENEWED = ("class", "score", "score_max", "truncated")  # The measures follow by themselves.


def new_layer(imagery: QgsRasterLayer) -> QgsVectorLayer:
    """Add an empty scratch layer with the engine's columns to the top of the project."""
    crs = Scene(imagery, as_drawn=False).crs
    numbers = ("score", "score_max", *MEASURES, *(() if crs.isValid() else PIXEL_MEASURES))
    fields = [
        "class:string",
        *(f"{n}:double" for n in numbers),
        "truncated:boolean",
        "scene:string",
    ]
    source = "Polygon?crs=EPSG:4326&index=yes" + "".join(f"&field={field}" for field in fields)
    layer = QgsVectorLayer(source, f"{imagery.name()} objects", "memory")
    layer.setCrs(crs)
    style_classes(layer, {})
    QgsProject.instance().addMapLayer(layer, addToLegend=False)
    QgsProject.instance().layerTreeRoot().insertLayer(0, layer)
    return layer


class Edits:
    """The edits of one layer. All geometries are in its CRS."""

    def __init__(self, layer: QgsVectorLayer) -> None:
        self.layer = layer
        self._mistakes: dict[bytes, Found] = {}

    def under(self, shape: QgsGeometry) -> list[QgsFeature]:
        """Return the features whose boxes meet that of `shape`."""
        return list(self.layer.getFeatures(QgsFeatureRequest(shape.boundingBox())))

    def add(self, objects: Sequence[Found]) -> None:
        """Add objects, as one step of Undo."""
        rows = [
            QgsVectorLayerUtils.QgsFeatureData(polygon, self._attributes(columns))
            for geometry, columns in objects
            for polygon in self._fit(geometry)
        ]
        with self._step("Add objects"):
            context = self.layer.createExpressionContext()
            features = QgsVectorLayerUtils.createFeatures(self.layer, rows, context)
            self._require(self.layer.addFeatures(features))
        show_classes(self.layer, {columns.get("class") for _, columns in objects})

    def add_or_replace(self, outline: Found) -> bool:
        """Add an outline, or give it to the object that it traces again; tell if it was new."""
        for feature in self.under(outline.geometry):
            shared = shared_area(feature.geometry(), outline.geometry)
            union = feature.geometry().area() + outline.geometry.area() - shared
            if shared > REPLACING_IOU * union:
                self._replace(feature, outline)
                return False
        self.add([outline])
        return True

    def remove(self, ids: Sequence[int]) -> None:
        """Remove features, as one step of Undo."""
        request = QgsFeatureRequest().setFilterFids(list(ids))
        features = list(self.layer.getFeatures(request))
        with self._step("Remove objects"):
            self._require(self.layer.deleteFeatures([feature.id() for feature in features]))
        self._note(features)

    def reject(self, objects: Sequence[Found]) -> None:
        """Note objects as mistakes."""
        self._mistakes.update({bytes(each.geometry.asWkb()): each for each in objects})

    def mistakes(self) -> list[Found]:
        """Return what was removed or rejected, oldest first, even if Undo has brought it back."""
        self.note_deleted()
        return list(self._mistakes.values())

    def note_deleted(self) -> None:
        """Note what QGIS's own tools have deleted, which is known only until it is saved."""
        buffer = self.layer.editBuffer()
        if buffer and buffer.deletedFeatureIds():
            request = QgsFeatureRequest().setFilterFids(list(buffer.deletedFeatureIds()))
            self._note(list(self.layer.dataProvider().getFeatures(request)))

    def _note(self, features: list[QgsFeature]) -> None:
        drawn = [feature for feature in features if feature.hasGeometry()]
        self.reject([Found(each.geometry(), {"class": class_of(each)}) for each in drawn])

    def _replace(self, feature: QgsFeature, outline: Found) -> None:
        geometry = max(self._fit(outline.geometry), key=QgsGeometry.area)
        renewed = {name: outline.columns[name] for name in RENEWED}
        with self._step("Outline again"):
            self._require(self.layer.changeGeometry(feature.id(), geometry))
            for index, value in self._attributes(renewed).items():
                self.layer.changeAttributeValue(feature.id(), index, value)
        show_classes(self.layer, {outline.columns.get("class")})

    def _attributes(self, columns: Mapping[str, Any]) -> dict[int, Any]:
        """Return the values for the fields that the layer has, refusing one that it cannot save."""
        fields, values = self.layer.fields(), {}
        for name, value in columns.items():
            if (index := fields.lookupField(name)) < 0:
                continue
            try:
                values[index] = None if value is None else fields[index].convertCompatible(value)
            except ValueError:
                if name == "class":
                    raise QgsProcessingException(
                        f'The field "class" of {self.layer.name()} cannot hold "{value}": type a '
                        "class of its type and length."
                    ) from None
        return values

    def _fit(self, geometry: QgsGeometry) -> list[QgsGeometry]:
        return geometry.coerceToType(self.layer.wkbType())

    @contextmanager
    def _step(self, name: str) -> Iterator[None]:
        self._require(self.layer.isEditable() or self.layer.startEditing())
        self.layer.beginEditCommand(name)
        try:
            yield
        except BaseException:
            self.layer.destroyEditCommand()
            raise
        self.layer.endEditCommand()
        self.layer.triggerRepaint()

    def _require(self, done: bool) -> None:
        if not done:
            raise QgsProcessingException(
                f"QGIS cannot edit {self.layer.name()}: export it as a GeoPackage, and review that."
            )
