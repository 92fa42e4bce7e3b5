"""rsisod:like, from a raster layer and a few examples to all the objects like them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingUtils,
)

from ..polygons import write_features
from . import parameters
from .base import Values
from .detect import Detect


class Like(Detect):
    """Runs `rsisod detect --like`."""

    NAME = "like"
    TITLE = "Find objects like examples"
    HELP = """Finds all objects like a few that you have outlined, such as roofs, ponds or fields.
        Nothing else needs a label, and it takes seconds.

        Give about five <b>examples</b>, or tick "Selected features only". If they have a field
        called "class", the results take its values. Give mistakes as <b>counter-examples</b>.

        Every band of a file is used. A <b>basemap</b> needs an extent or an area, and a ground
        resolution.

        Save the <b>model</b> to use it in Detect, on other imagery with the same bands."""

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(
            QgsProcessingParameterRasterLayer("INPUT", "Imagery"),
            parameters.polygons("LIKE", "Examples", optional=False),
            parameters.polygons("UNLIKE", "Counter-examples"),
        )
        self.add_options(parameters.sensitivity())
        self.add_area()
        self.add_options(*parameters.object_options(), *parameters.scene_options())
        self.add_outputs()
        self.add(
            QgsProcessingParameterFileDestination(
                "SAVE_MODEL", "Model", "ONNX model (*.onnx)", optional=True, createByDefault=False
            )
        )

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        asked = self.parameterAsFileOutput(values, "SAVE_MODEL", context)
        # Saved in any case, for the review panel's weaker candidates.
        self.model = asked or QgsProcessingUtils.generateTempFilename("examples.onnx")
        results = super().processAlgorithm(values, context, feedback)
        return {**results, "SAVE_MODEL": asked} if asked else results

    def add_examples(
        self, options: dict[str, Any], folder: Path, values: Values, context: QgsProcessingContext
    ) -> list[QgsGeometry]:
        shapes = []
        for name in ("like", "unlike"):
            if features := self.features(name.upper(), values, context):
                path = folder / f"{name}.gpkg"
                options[name] = write_features(features, self.scene.crs, path, context)
                shapes += [feature.geometry() for feature in features]
        options["save-model"] = self.model
        return shapes
