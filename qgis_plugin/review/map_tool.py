"""The mouse on the map: a click or a dragged box."""

from __future__ import annotations

from qgis.core import QgsGeometry
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool
from qgis.PyQt.QtCore import QPoint, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeyEvent

from .overlay import Overlay

CLICK_PIXELS = 4  # A hand moves this far in a click.


class BoxTool(QgsMapTool):
    """Emits `drawn` with a point or a box, in the map's CRS. Escape drops the box."""

    drawn = pyqtSignal(QgsGeometry)

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.box = Overlay(canvas, "white")
        self._start: QPoint | None = None

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._start = event.pixelPoint()

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if self._start is not None:
            crs = self.canvas().mapSettings().destinationCrs()
            self.box.show([self._box_to(event.pixelPoint())], crs)

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if self._start is None or event.button() != Qt.MouseButton.LeftButton:
            return
        end = event.pixelPoint()
        if max(abs(end.x() - self._start.x()), abs(end.y() - self._start.y())) > CLICK_PIXELS:
            shape = self._box_to(end)
        else:
            shape = QgsGeometry.fromPointXY(self.toMapCoordinates(self._start))
        self._drop()
        self.drawn.emit(shape)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._drop()

    def deactivate(self) -> None:
        self._drop()
        super().deactivate()

    def _drop(self) -> None:
        self._start = None
        self.box.clear()

    def _box_to(self, end: QPoint) -> QgsGeometry:
        """Return the box by its four corners, since the map may be rotated."""
        start = self._start
        corners = (start, QPoint(end.x(), start.y()), end, QPoint(start.x(), end.y()))
        return QgsGeometry.fromPolygonXY([[self.toMapCoordinates(each) for each in corners]])
