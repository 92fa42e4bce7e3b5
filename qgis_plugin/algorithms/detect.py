"""rsisod:detect, from a raster layer to polygons."""

from __future__ import annotations

from pathlib import Path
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
from ..origin import Origin
from ..polygons import bounds_of, clip, write_polygons
from ..results import load_styled, style_saliency
from . import parameters
from .base import SceneAlgorithm, Values


class Detect(SceneAlgorithm):
    """Runs `rsisod detect`."""

    NAME = COMMAND = "detect"
    TITLE = "Detect salient objects"
    HELP = f"""Outlines aircraft, ships, tanks, sports grounds, water and whatever else stands
        out in aerial or satellite imagery. Each polygon has a class, a score from 0 to 1, and its
        size in metres.

        Tick the <b>classes</b> that you want. With none ticked, you get all but vehicles. A higher
        <b>sensitivity</b> finds more objects, and makes more mistakes. <b>Review objects</b>, on
        the toolbar, corrects the result.

        An <b>extent</b> or an <b>area of interest</b> limits the search. The bundled <b>model</b>
        is used unless you give another, and settings that you leave unset are the model's own.

        Display bands that you changed, and a CRS that you assigned, are followed.

        A <b>basemap</b> (XYZ, WMS) needs an extent or an area, and a ground resolution. It is
        drawn first, up to {MAX_MEGAPIXELS} megapixels.

        Keep the <b>saliency raster</b> to try other settings quickly with Vectorize."""

    model = ""  # The file that the run saves its model in, if it makes one.

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", "Imagery"), parameters.class_boxes())
        self.add_options(parameters.sensitivity())
        self.add_area()
        self.add_options(
            parameters.advanced(
                parameters.classes("Classes of your own model (such as roof,pool)")
            ),
            *parameters.object_options(),
            parameters.model("Model (a file, or a name such as alnet-lite)"),
            *parameters.scene_options(),
            *parameters.detection_options(),
        )
        self.add_outputs()

    def add_area(self) -> None:
        """Add the parameters that say where to search."""
        self.add(
            QgsProcessingParameterExtent("EXTENT", "Extent", optional=True),
            parameters.polygons("AOI", "Area of interest"),
        )

    def add_outputs(self) -> None:
        """Add the last of the advanced parameters, and the layers that are written."""
        self.add_as_drawn()
        self.add_objects_output()
        self.add(
            QgsProcessingParameterRasterDestination(
                "SALIENCY", "Saliency", optional=True, createByDefault=False
            )
        )

    def options(self, values: Values, context: QgsProcessingContext) -> dict[str, Any]:
        options = super().options(values, context)
        if values.get("FIND") and self.parameterDefinition("FIND"):
            ticked = self.parameterAsEnumStrings(values, "FIND", context)
            options["classes"] = ",".join(filter(None, [*ticked, options.get("classes")]))
        return options

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        area = self._area(values, context)
        resolution = self.parameterAsDouble(values, "RESOLUTION", context)
        saliency = self.parameterAsOutputLayer(values, "SALIENCY", context)
        options = {**self.options(values, context), "saliency": saliency}
        origin = Origin(
            self.layer_id,
            {"model": self.model, **options},
            QgsGeometry.unaryUnion([each.makeValid() for each in area]).asWkt() if area else "",
            self.scene.is_drawn,
            detected=True,
        )
        with scratch_folder() as folder:
            bounds = bounds_of(area)
            if area:
                options["aoi"] = write_polygons(area, self.scene.crs, folder / "area.gpkg", context)
            examples = self.add_examples(options, folder, values, context)
            if area and examples and (around := self.scene.surroundings(examples, resolution)):
                bounds.combineExtentWith(around)
            raster = self.scene.locate(bounds, resolution, folder, feedback)
            results = self.write_objects(raster, options, values, context, feedback, origin)
        if saliency:
            load_styled(saliency, saliency, f"{self.scene_name} saliency", style_saliency, context)
            results["SALIENCY"] = saliency
        return results

    def add_examples(
        self, options: dict[str, Any], folder: Path, values: Values, context: QgsProcessingContext
    ) -> list[QgsGeometry]:
        """Add to `options` what the run learns from, and return its polygons."""
        return []

    def _area(self, values: Values, context: QgsProcessingContext) -> list[QgsGeometry]:
        """Return the polygons to search, or none for the whole scene."""
        polygons = self.polygons("AOI", values, context)
        if not values.get("EXTENT"):
            return polygons
        extent = self.parameterAsExtentGeometry(values, "EXTENT", context, self.scene.crs)
        if not extent.area() > 0:
            raise QgsProcessingException("The extent is empty: draw it again, or clear it.")
        return clip(polygons, extent) if polygons else [extent]
