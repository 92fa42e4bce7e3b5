"""From a raster layer to a scene that the engine can open."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRectangle,
    QgsSettings,
)

from .basemap import Basemap
from .ground import is_on_earth, metres_per_unit

BOX_MARGIN = 32  # The fewest pixels that are drawn around a box.
POINT_MARGIN = 512  # A point says nothing of its object's size.


def is_file(layer: QgsRasterLayer) -> bool:
    """Tell whether GDAL can open the layer's source without QGIS's help."""
    if layer.providerType() != "gdal":
        return False
    parts = QgsProviderRegistry.instance().decodeUri("gdal", layer.source())
    return not any(parts.get(key) for key in ("authcfg", "credentialOptions", "openOptions"))


class Scene:
    """A copy of what is needed of a layer, which only QGIS's main thread may touch.

    Attributes:
        crs: The layer's CRS; none for a plain picture, whatever was assigned to it.
        source: The layer's source, which the engine opens unless the layer `is_drawn`.
        options: The engine's options for what the user changed on the layer.
    """

    def __init__(self, layer: QgsRasterLayer, as_drawn: bool) -> None:
        self.crs = QgsCoordinateReferenceSystem(layer.crs())
        self.source = layer.source()
        self._basemap = Basemap(layer) if as_drawn or not is_file(layer) else None
        self.options: dict[str, str] = {}
        if self._basemap is None:
            self.options = {"bands": _chosen_bands(layer), "crs": _assigned_crs(layer)}
            if _is_plain_picture(layer):
                self.crs, self.options["crs"] = QgsCoordinateReferenceSystem(), "qgis"

    @property
    def is_drawn(self) -> bool:
        """Whether QGIS draws the layer for the engine."""
        return self._basemap is not None

    def surroundings(self, shapes: Sequence[QgsGeometry], resolution: float) -> QgsRectangle | None:
        """Return what to draw of a basemap for the engine to see boxes or points in context."""
        if not self.is_drawn or not is_on_earth(self.crs):
            return None
        boxes = [shape.boundingBox() for shape in shapes]
        centre = boxes[0].center()
        probe = QgsRectangle(centre, centre).buffered(0.01)
        pixel = resolution / metres_per_unit(probe, self.crs)[0]
        bounds = QgsRectangle(boxes[0])
        for box in boxes:
            side = max(box.width(), box.height())
            margin = max(side, BOX_MARGIN * pixel) if side else POINT_MARGIN * pixel
            bounds.combineExtentWith(box.buffered(margin))
        return bounds

    def locate(
        self,
        bounds: QgsRectangle | None,
        resolution: float,
        folder: Path,
        feedback: QgsProcessingFeedback,
    ) -> str:
        """Return the name that the engine opens, after drawing a basemap into `folder`."""
        if self._basemap is None:
            return self.source
        path = folder / "basemap.tif"
        self._basemap.render(path, bounds, resolution, feedback)
        return str(path)


def _chosen_bands(layer: QgsRasterLayer) -> str:
    """Return the display bands, unless they are QGIS's default, which ignores the file's tags."""
    renderer = layer.renderer()
    if renderer is None or renderer.type() not in ("multibandcolor", "singlebandgray"):
        return ""
    default = [
        QgsSettings().value(f"Raster/default{colour}Band", band, type=int)
        for band, colour in enumerate(("Red", "Green", "Blue"), start=1)
    ]
    bands = renderer.usesBands()
    if bands == (default if layer.bandCount() >= 3 else [1]) or len(bands) not in (1, 3):
        return ""
    return ",".join(map(str, bands))


def _is_plain_picture(layer: QgsRasterLayer) -> bool:
    """Tell whether the file has no georeference, so that QGIS hangs it below y = 0."""
    provider = layer.dataProvider()
    pixels = QgsRectangle(0, -provider.ySize(), provider.xSize(), 0)
    return not provider.crs().isValid() and provider.extent() == pixels


def _assigned_crs(layer: QgsRasterLayer) -> str:
    crs = layer.crs()
    if not crs.isValid() or crs == layer.dataProvider().crs():
        return ""
    # The ids of a user's own systems mean nothing outside this profile.
    if crs.authid().startswith("EPSG:"):
        return crs.authid()
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED)
