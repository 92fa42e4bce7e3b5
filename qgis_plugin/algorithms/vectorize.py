"""rsisod:vectorize, from a saved saliency raster to polygons."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterRasterLayer,
    QgsRasterLayer,
)

from ..scene import is_file
from . import parameters
from .base import EngineAlgorithm, Values


class Vectorize(EngineAlgorithm):
    """Runs `rsisod vectorize`."""

    NAME = COMMAND = "vectorize"
    TITLE = "Vectorize saliency"
    HELP = """Makes polygons again from a saliency raster that Detect saved, without running the
        model. Use it to try other <b>classes</b>, another <b>sensitivity</b> or another
        <b>minimum area</b>.

        Settings that you leave unset keep the values that Detect used."""

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", "Saliency raster"))
        self.add_options(
            parameters.classes(), parameters.sensitivity(None), *parameters.object_options()
        )
        self.add_objects_output()

    def take_layer(
        self, layer: QgsRasterLayer, values: Values, context: QgsProcessingContext
    ) -> None:
        if not is_file(layer):
            raise QgsProcessingException("That layer is no saliency raster: save one with Detect.")
        self.saliency = layer.source()
        self.scene_name = self.scene_name.removesuffix(" saliency")

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        options = self.options(values, context)
        return self.write_objects(self.saliency, options, values, context, feedback)
