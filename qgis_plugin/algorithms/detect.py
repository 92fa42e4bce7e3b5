"""rsisod:detect, from a raster layer to polygons."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterExtent,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from ..basemap import MAX_MEGAPIXELS
from ..folders import scratch_folder
from ..polygons import bounds_of, clip, write_polygons
from ..results import load_styled, style_saliency
from . import parameters
from .base import SceneAlgorithm, Values


class Detect(SceneAlgorithm):
    """Runs `rsisod detect`."""

    NAME = "detect"
    TITLE = "Detect salient objects"
    HELP = f"""Outlines aircraft, ships, tanks, sports grounds, water and whatever else stands
        out in aerial or satellite imagery. Each polygon has a class, a score from 0 to 1, and its
        size in metres.

        An <b>extent</b> or an <b>area of interest</b> limits the search. <b>Classes</b> keeps only
        those that you name; vehicles come only when you name them. A lower <b>threshold</b> finds
        more. The bundled <b>model</b> is used unless you give another, and settings that you leave
        unset are the model's own.

        Display bands that you changed, and a CRS that you assigned, are followed.

        A <b>basemap</b> (XYZ, WMS) needs an extent or an area, and a ground resolution. It is
        drawn first, up to {MAX_MEGAPIXELS} megapixels.

        Keep the <b>saliency raster</b> to try other thresholds quickly with Vectorize."""

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(
            QgsProcessingParameterRasterLayer("INPUT", "Imagery"),
            QgsProcessingParameterExtent("EXTENT", "Extent", optional=True),
            parameters.polygons("AOI", "Area of interest"),
        )
        self.add_options(
            *parameters.object_options(),
            parameters.model("Model (a file, or a name such as alnet-lite)"),
            *parameters.scene_options(),
            *parameters.detection_options(),
        )
        self.add_as_drawn()
        self.add_objects_output()
        self.add(
            QgsProcessingParameterRasterDestination(
                "SALIENCY", "Saliency", optional=True, createByDefault=False
            )
        )

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        area = self._area(values, context)
        resolution = self.parameterAsDouble(values, "RESOLUTION", context)
        saliency = self.parameterAsOutputLayer(values, "SALIENCY", context)
        options = {**self.options(values, context), "saliency": saliency}
        with scratch_folder() as folder:
            if area:
                options["aoi"] = write_polygons(area, self.scene.crs, folder / "area.gpkg", context)
            raster = self.scene.locate(bounds_of(area), resolution, folder, feedback)
            results = self.write_objects(raster, options, values, context, feedback)
        if saliency:
            load_styled(saliency, saliency, style_saliency, context)
            results["SALIENCY"] = saliency
        return results

    def _area(self, values: Values, context: QgsProcessingContext) -> list[QgsGeometry]:
        """Return the polygons to search, or none for the whole scene."""
        polygons = self.polygons("AOI", values, context)
        if not values.get("EXTENT"):
            return polygons
        extent = self.parameterAsExtentGeometry(values, "EXTENT", context, self.scene.crs)
        if not extent.area() > 0:
            raise QgsProcessingException("The extent is empty: draw it again, or clear it.")
        return clip(polygons, extent) if polygons else [extent]
