"""All that the panel shows on the map, apart from the layer itself."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry
from qgis.gui import QgsMapCanvas

from .overlay import Overlay


class Marks:
    """Candidates, the one that is being looked at, open prompts, and outlines not yet drawn."""

    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas = canvas
        self._candidates = Overlay(canvas, "white", dashed=True)
        self._prompts, self._fresh = Overlay(canvas, "white"), Overlay(canvas, "white")
        self._place = Overlay(canvas, "cyan")
        self._undrawn: list[QgsGeometry] = []
        canvas.mapCanvasRefreshed.connect(self._map_drawn)

    def show_candidates(
        self,
        polygons: Sequence[QgsGeometry],
        place: QgsGeometry | None,
        crs: QgsCoordinateReferenceSystem,
    ) -> None:
        """Dash those of the polygons that are in view, and mark `place`."""
        self._candidates.show(polygons, crs)
        self._place.show([place] if place else [], crs)

    def show_prompts(self, shapes: Sequence[QgsGeometry]) -> None:
        """Mark the boxes and clicks that the engine has yet to answer, in the map's CRS."""
        self._prompts.show(shapes, self._canvas.mapSettings().destinationCrs())

    def show_outline(self, polygon: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        """Show a new object until the map is drawn again, which takes long for a large layer."""
        self._undrawn.append(polygon)
        self._fresh.show(self._undrawn, crs)

    def remove(self) -> None:
        """Leave the canvas for good."""
        self._canvas.mapCanvasRefreshed.disconnect(self._map_drawn)
        for overlay in (self._candidates, self._prompts, self._fresh, self._place):
            overlay.remove()

    def _map_drawn(self) -> None:
        self._undrawn = []
        self._fresh.clear()
