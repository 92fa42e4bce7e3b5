"""Drawing over the map, without adding a layer to the project."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsCsException, QgsGeometry
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

from .shapes import between


class Overlay:
    """Polygons with a dark rim, which shows on any imagery."""

    def __init__(self, canvas: QgsMapCanvas, colour: str, dashed: bool = False) -> None:
        self._canvas = canvas
        self._band = band = QgsRubberBand(canvas, Qgis.GeometryType.Polygon)
        band.setStrokeColor(QColor(colour))
        band.setSecondaryStrokeColor(QColor(0, 0, 0, 150))
        band.setBrushStyle(Qt.BrushStyle.NoBrush)
        band.setLineStyle(Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine)
        band.setWidth(2)

    def show(self, polygons: Sequence[QgsGeometry], crs: QgsCoordinateReferenceSystem) -> None:
        """Draw those of the polygons that are in view, in place of what was drawn."""
        self.clear()
        if len(polygons) > 1:
            to_crs = between(self._canvas.mapSettings().destinationCrs(), crs)
            with suppress(QgsCsException):  # A view of the whole Earth has no box in most CRSs.
                view = to_crs.transformBoundingBox(self._canvas.extent())
                polygons = [each for each in polygons if each.boundingBoxIntersects(view)]
        if polygons:
            self._band.setToGeometry(QgsGeometry.collectGeometry(polygons), crs)

    def clear(self) -> None:
        """Draw nothing."""
        self._band.reset(Qgis.GeometryType.Polygon)

    def remove(self) -> None:
        """Leave the canvas for good."""
        self._canvas.scene().removeItem(self._band)
