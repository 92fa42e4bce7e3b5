"""Drawing a layer that is no file, such as XYZ tiles or a WMS, into a GeoTIFF."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRasterBandStats,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRectangle,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import Qt

from .child import stop_if_cancelled
from .ground import is_on_earth, metres_per_unit

MAX_MEGAPIXELS = 100
REQUEST_SIDE = 1024  # Pixels drawn at a time; most WMS servers allow at least this.
ALPHA_BAND = 4


def screen_resolution(canvas: QgsMapCanvas) -> float:
    """Return the ground metres in a pixel of the map, or 0 if the map has no CRS."""
    crs = canvas.mapSettings().destinationCrs()
    if not is_on_earth(crs):
        return 0
    return metres_per_unit(canvas.extent(), crs)[0] * canvas.mapUnitsPerPixel()


class Basemap:
    """A copy of a layer's source and renderer, to be drawn on another thread."""

    def __init__(self, layer: QgsRasterLayer) -> None:
        self._crs = QgsCoordinateReferenceSystem(layer.crs())
        renderer = layer.renderer().clone()
        renderer.setOpacity(1)  # A faded layer would read as no data.
        self._pipe = QgsRasterPipe()
        self._pipe.set(layer.dataProvider().clone())
        self._pipe.set(renderer)

    def render(
        self,
        path: Path,
        bounds: QgsRectangle | None,
        resolution: float,
        feedback: QgsProcessingFeedback,
    ) -> None:
        """Write `bounds`, at `resolution` ground metres a pixel, as red, green, blue and alpha."""
        if bounds is None or resolution <= 0:
            raise QgsProcessingException(
                "QGIS has to draw this layer for the engine: give an extent or an area of "
                "interest, and a ground resolution."
            )
        extent, width, height = self._grid(bounds, resolution)
        feedback.setProgressText(f"Drawing the layer, {width:,} × {height:,} pixels")
        drawing = QgsRasterBlockFeedback()
        # Direct, because this thread runs no event loop that would deliver the signals.
        drawing.progressChanged.connect(feedback.setProgress, Qt.ConnectionType.DirectConnection)
        feedback.canceled.connect(drawing.cancel, Qt.ConnectionType.DirectConnection)
        stop_if_cancelled(feedback)
        writer = QgsRasterFileWriter(str(path))
        writer.setMaxTileWidth(REQUEST_SIDE)
        writer.setMaxTileHeight(REQUEST_SIDE)
        error = writer.writeRaster(
            self._pipe, width, height, extent, self._crs, QgsCoordinateTransformContext(), drawing
        )
        stop_if_cancelled(feedback)
        if error != QgsRasterFileWriter.WriterError.NoError:
            raise QgsProcessingException(f"Cannot draw the layer into {path}: is the disk full?")
        _check_coverage(path, feedback)

    def _grid(self, bounds: QgsRectangle, resolution: float) -> tuple[QgsRectangle, int, int]:
        """Cover `bounds` with pixels that are square on the ground."""
        if not self._crs.isValid():
            raise QgsProcessingException("The layer has no CRS: assign one in its properties.")
        step_x, step_y = (resolution / metres for metres in metres_per_unit(bounds, self._crs))
        width = max(1, round(bounds.width() / step_x))
        height = max(1, round(bounds.height() / step_y))
        if width * height > MAX_MEGAPIXELS * 1e6:
            raise QgsProcessingException(
                f"That would draw {width:,} × {height:,} pixels, and the limit is "
                f"{MAX_MEGAPIXELS} megapixels: choose a smaller extent or a coarser resolution."
            )
        left, top = bounds.xMinimum(), bounds.yMaximum()
        return QgsRectangle(left, top - height * step_y, left + width * step_x, top), width, height


def _check_coverage(path: Path, feedback: QgsProcessingFeedback) -> None:
    """QGIS leaves a tile that it could not get transparent, which must not pass for no objects."""
    drawn = QgsProviderRegistry.instance().createProvider("gdal", str(path))
    alpha = drawn.bandStatistics(ALPHA_BAND, QgsRasterBandStats.Stats.Mean)
    empty = 1 - alpha.mean / 255
    if empty == 1:
        raise QgsProcessingException(
            "The layer drew nothing: check that its server answers, and that it has imagery "
            "for this extent and resolution."
        )
    if empty >= 0.001:
        feedback.pushWarning(f"The layer has no imagery for {empty:.1%} of the extent.")
