"""What the panel asks the engine, and which ground each question needs."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProcessingException,
    QgsRectangle,
)
from qgis.gui import QgsMapCanvas

from ..basemap import screen_resolution
from ..ground import metres_per_unit
from ..polygons import clip
from .imagery import Imagery, Question
from .shapes import between, moved

WEAKER_MEGAPIXELS = 25  # What is searched for weaker candidates at a time: some ten seconds.
VIEW_MARGIN = 1.2  # So that objects at the edge of the view come whole.


class Questions:
    """Makes questions about imagery as the map shows it now, for a layer of objects in `crs`.

    Attributes:
        view: The box around what is on screen, in the imagery's CRS.
    """

    def __init__(
        self, canvas: QgsMapCanvas, imagery: Imagery, crs: QgsCoordinateReferenceSystem
    ) -> None:
        self.imagery, self._crs, self._canvas = imagery, crs, canvas
        self._from_map = between(canvas.mapSettings().destinationCrs(), imagery.crs)
        self._from_layer = between(crs, imagery.crs)

    @property
    def view(self) -> QgsRectangle:
        return self._from_map.transformBoundingBox(self._canvas.extent())

    def warm_up(self) -> Question:
        """Ask for something that makes the engine load its model and open the scene."""
        if self.imagery.scene.is_drawn:  # "open" would hold on to the drawing's file.
            return self.outline(QgsGeometry.fromRect(self._canvas.extent().scaled(0.05)), "other")
        params = {"options": self.imagery.params()["options"]}
        return Question("open", self.imagery, params, self._crs)

    def outline(self, shape: QgsGeometry, name: str) -> Question:
        """Ask for the object in a box or under a point, which is in the map's CRS."""
        shape = moved(shape, self._from_map)
        params = {**self.imagery.params(), "geometry": shape, "class": name}
        question = Question("outline", self.imagery, params, self._crs)
        if self.imagery.scene.is_drawn:  # As on screen, so that QGIS has the tiles already.
            question.resolution = screen_resolution(self._canvas)
            question.bounds = self.imagery.scene.surroundings([shape], question.resolution)
            if question.bounds and shape.type() == Qgis.GeometryType.Point:
                question.bounds = question.bounds.intersect(self.view)
        return question

    def like(
        self,
        examples: Sequence[QgsGeometry],
        mistakes: Sequence[QgsGeometry],
        name: str,
        area: QgsGeometry | None,
    ) -> Question:
        """Ask for the objects like the examples in an area of the imagery, or in all of it."""
        like = [moved(example, self._from_layer) for example in examples]
        unlike = [moved(mistake, self._from_layer) for mistake in mistakes]
        params = {**self.imagery.params(), "like": like, "class": name}
        params.update({key: value for key, value in (("unlike", unlike), ("aoi", area)) if value})
        question = Question("like", self.imagery, params, self._crs)
        if self.imagery.scene.is_drawn:
            question.resolution = self._resolution()
            question.bounds = area.boundingBox()
            if around := self.imagery.scene.surroundings(like, question.resolution):
                question.bounds.combineExtentWith(around)
        return question

    def weaker(self, area: QgsGeometry) -> Question:
        """Ask for all that the model sees in an area, however weakly."""
        if self.imagery.origin.has_lost_model:
            raise QgsProcessingException(
                "The model that found these objects is gone: use Find more, or detect them again."
            )
        params = self.imagery.params(detecting=True)
        params["options"]["min_score"] = 0
        if self.imagery.origin.area:
            parts = clip([self._searched()], QgsGeometry.fromRect(area.boundingBox()))
            params["aoi"] = QgsGeometry.collectGeometry(parts)
        elif not self.is_small():
            params["aoi"] = area
        question = Question("detect", self.imagery, params, self._crs, area.boundingBox())
        if self.imagery.scene.is_drawn:
            question.resolution = self._resolution()
        return question

    def around_view(self) -> QgsGeometry:
        """Return the view with a margin."""
        area = self.view.scaled(VIEW_MARGIN).intersect(self.imagery.extent)
        if area.isEmpty():
            raise QgsProcessingException("The imagery is not in view: move the map to it.")
        return QgsGeometry.fromRect(area)

    def whole(self, objects: QgsRectangle) -> QgsGeometry | None:
        """Return None for all of a file. A basemap ends with what was searched, or outlined."""
        if not self.imagery.scene.is_drawn:
            return None
        if self.imagery.origin.area:
            return QgsGeometry.fromWkt(self.imagery.origin.area)
        return QgsGeometry.fromRect(
            self._from_layer.transformBoundingBox(objects.scaled(VIEW_MARGIN))
        )

    def is_small(self) -> bool:
        """Tell whether all that was searched can be searched again for weaker candidates."""
        return self._megapixels(self._searched()) <= WEAKER_MEGAPIXELS

    def covers_view(self, area: QgsGeometry) -> bool:
        """Tell whether a search of `area` has found the weaker candidates of the view."""
        wanted = self.view.intersect(self.imagery.extent).intersect(self._searched().boundingBox())
        return wanted.isEmpty() or area.boundingBox().contains(wanted)

    def weaker_area(self) -> QgsGeometry:
        """Return where to look for weaker candidates: all that was searched, or the view."""
        if self.is_small():
            return self._searched()
        area = self.around_view()
        if self._megapixels(area) > WEAKER_MEGAPIXELS:
            raise QgsProcessingException(
                f"Zoom in to see weaker candidates: the view holds over {WEAKER_MEGAPIXELS} "
                "megapixels."
            )
        return area

    def _searched(self) -> QgsGeometry:
        area = self.imagery.origin.area
        return QgsGeometry.fromWkt(area) if area else QgsGeometry.fromRect(self.imagery.extent)

    def _megapixels(self, area: QgsGeometry) -> float:
        if not self.imagery.scene.is_drawn:
            return area.area() / self.imagery.pixel_area / 1e6
        across, down = metres_per_unit(self.view, self.imagery.crs)
        return area.boundingBox().area() * across * down / self._resolution() ** 2 / 1e6

    def _resolution(self) -> float:
        return float(
            self.imagery.origin.options.get("resolution") or screen_resolution(self._canvas)
        )
