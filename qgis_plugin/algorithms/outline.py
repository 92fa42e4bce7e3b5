"""rsisod:outline, from a raster layer and boxes or points to the objects' polygons."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterRasterLayer,
)

from ..folders import scratch_folder
from ..origin import Origin
from ..polygons import write_features
from . import parameters
from .base import SceneAlgorithm, Values


class Outline(SceneAlgorithm):
    """Runs `rsisod outline`."""

    NAME = COMMAND = "outline"
    TITLE = "Outline boxes or points"
    LAYER_SUFFIX = "outlines"
    HELP = """Outlines the object in each rough box, or under each point, whatever its kind and
        size. The polygons keep the attributes of the boxes, and gain their size in metres.

        Use it on boxes that you drew, or on the output of another detector. Boxes give better
        outlines than points.

        A <b>basemap</b> needs a ground resolution."""

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        kinds = QgsProcessing.SourceType
        self.add(
            QgsProcessingParameterRasterLayer("INPUT", "Imagery"),
            QgsProcessingParameterFeatureSource(
                "BOXES", "Boxes or points", [kinds.TypeVectorPolygon, kinds.TypeVectorPoint]
            ),
            parameters.number("RESOLUTION", "Ground resolution of a basemap (m per pixel)"),
        )
        self.add_options(*parameters.reading_options(), parameters.layer_name())
        self.add_as_drawn()
        self.add_objects_output()

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        boxes = self.features("BOXES", values, context, points=True)
        resolution = self.parameterAsDouble(values, "RESOLUTION", context)
        options = self.options(values, context)
        origin = Origin(self.layer_id, options, as_drawn=self.scene.is_drawn)
        with scratch_folder() as folder:
            options["boxes"] = write_features(boxes, self.scene.crs, folder / "boxes.gpkg", context)
            bounds = self.scene.surroundings([box.geometry() for box in boxes], resolution)
            raster = self.scene.locate(bounds, resolution, folder, feedback)
            return self.write_objects(raster, options, values, context, feedback, origin)
