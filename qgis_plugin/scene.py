"""From a raster layer to a scene that the engine can open."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRectangle,
    QgsSettings,
)

from .basemap import Basemap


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
        options: The engine's options for what the user changed on the layer.
    """

    def __init__(self, layer: QgsRasterLayer, as_drawn: bool) -> None:
        self.crs = QgsCoordinateReferenceSystem(layer.crs())
        self._source = layer.source()
        self._basemap = Basemap(layer) if as_drawn or not is_file(layer) else None
        self.options: dict[str, str] = {}
        if self._basemap is None:
            self.options = {"bands": _chosen_bands(layer), "crs": _assigned_crs(layer)}
            if _is_plain_picture(layer):
                self.crs, self.options["crs"] = QgsCoordinateReferenceSystem(), "qgis"

    def locate(
        self,
        bounds: QgsRectangle | None,
        resolution: float,
        folder: Path,
        feedback: QgsProcessingFeedback,
    ) -> str:
        """Return the name that the engine opens, after drawing a basemap into `folder`."""
        if self._basemap is None:
            return self._source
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
