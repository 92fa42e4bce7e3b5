"""Putting a question about a raster layer to the engine, after drawing it if it is a basemap."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProcessingFeedback,
    QgsRasterLayer,
    QgsRectangle,
)

from ..folders import scratch_folder
from ..origin import READING, Origin
from ..scene import Scene
from .background import Background
from .connection import Connection, Request
from .shapes import Found, between, moved

TEXT_OPTIONS = ("bands", "classes", "crs", "model", "model-input", "scales", "value-range")


class Imagery:
    """A raster layer, read as it was when the objects were found in it.

    Attributes:
        origin: How they were found; empty if that was in another layer.
    """

    def __init__(self, layer: QgsRasterLayer, origin: Origin) -> None:
        self.origin = origin if origin.imagery == layer.id() else Origin()
        self.scene = Scene(layer, self.origin.as_drawn)
        self.crs = QgsCoordinateReferenceSystem(layer.crs())
        self.extent = QgsRectangle(layer.extent())
        self.pixel_area = layer.rasterUnitsPerPixelX() * layer.rasterUnitsPerPixelY()

    def params(self, detecting: bool = False) -> dict[str, Any]:
        """Return how the engine reads the layer and, if `detecting`, how it found the objects."""
        kept = {k: v for k, v in self.origin.options.items() if detecting or k in READING}
        options = {
            name.replace("-", "_"): value if name in TEXT_OPTIONS else float(value)
            for name, value in {**self.scene.options, **kept}.items()
            if value
        }
        if not self.scene.crs.isValid():
            return {"options": options}
        variant = QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED
        return {"options": options, "geometry_crs": self.scene.crs.toWkt(variant)}


@dataclass
class Question:
    """A method of the engine that answers with objects.

    Attributes:
        params: Its parameters, with geometries in the imagery's CRS.
        crs: The CRS in which the objects are wanted.
        bounds: What has to be drawn of a basemap, at `resolution` ground metres a pixel.
    """

    method: str
    imagery: Imagery
    params: Mapping[str, Any]
    crs: QgsCoordinateReferenceSystem
    bounds: QgsRectangle | None = None
    resolution: float = 0


@dataclass(eq=False)
class Job:
    """One question on its way. It ends in `on_objects` or `on_error`, unless it is cancelled."""

    connection: Connection
    background: Background
    question: Question
    on_objects: Callable[[list[Found]], None]
    on_error: Callable[[str], None]
    on_progress: Callable[[float], None]
    _feedback: QgsProcessingFeedback = field(default_factory=QgsProcessingFeedback)
    _files: ExitStack = field(default_factory=ExitStack)
    _request: Request | None = None

    @property
    def messages(self) -> list[str]:
        """What the engine has said on the way."""
        return self._request.messages if self._request else []

    def start(self) -> None:
        """Begin, and return at once."""
        question, scene = self.question, self.question.imagery.scene
        if not scene.is_drawn:
            self._ask(scene.source)
            return
        folder = self._files.enter_context(scratch_folder())
        draw = partial(scene.locate, question.bounds, question.resolution, folder, self._feedback)
        self.background.run(draw, partial(self._then, self._ask))

    def cancel(self) -> None:
        """Stop, and call nothing more."""
        self._feedback.cancel()
        if self._request:
            self.connection.cancel(self._request)
            self._files.close()

    def _ask(self, scene: str) -> None:
        params = {name: _plain(value) for name, value in self.question.params.items()}
        params["scene"] = scene
        self._request = Request(
            self.question.method, params, self._answered, self._failed, self.on_progress
        )
        self.connection.send(self._request)

    def _answered(self, result: dict[str, Any]) -> None:
        self._files.close()
        transform = between(self.question.imagery.crs, self.question.crs)

        def convert() -> list[Found]:
            return [
                Found(moved(QgsGeometry.fromWkt(each["geometry"]), transform), each["properties"])
                for each in result.get("objects", [])
            ]

        self.background.run(convert, partial(self._then, self.on_objects))

    def _failed(self, message: str) -> None:
        self._files.close()
        self.on_error(message)

    def _then(self, step: Callable[[Any], None], outcome: Future) -> None:
        if self._feedback.isCanceled():
            self._files.close()
        elif error := outcome.exception():
            self._failed(str(error) or repr(error))
        else:
            step(outcome.result())


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, QgsGeometry):
        return value
    flat = QgsGeometry(value.constGet().segmentize())
    flat.get().dropZValue()
    flat.get().dropMValue()
    return flat.asWkt()
