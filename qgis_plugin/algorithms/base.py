"""What the algorithms share."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterVectorDestination,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QIcon

from ..engine import require_engine, run_engine
from ..origin import Origin
from ..polygons import read_features
from ..results import load_styled, style_objects
from ..scene import Scene
from .parameters import SENSITIVITIES, Parameter, advanced

Values = Mapping[str, Any]


def _report(result: Mapping[str, Any], feedback: QgsProcessingFeedback) -> None:
    """Log the counts. An engine from before classes gives only their sum."""
    classes = ", ".join(f"{count:,} {name}" for name, count in result.get("classes", {}).items())
    feedback.pushInfo(f"Objects found: {result['count']:,}" + (f" ({classes})" if classes else ""))
    if result.get("weaker"):
        feedback.pushInfo(
            f"Weaker candidates left out: {result['weaker']:,}. "
            "The slider in Review objects shows them, and a higher sensitivity keeps them."
        )


def _name_of(layer: QgsRasterLayer) -> str:
    """Return a layer's name. One that Processing has opened itself may be named by its path."""
    is_path = layer.name() == layer.source()
    return Path(layer.name()).stem if is_path else layer.name() or "imagery"


class Algorithm(QgsProcessingAlgorithm):
    """An algorithm that takes its id, title and help from class attributes."""

    NAME: str
    TITLE: str
    HELP: str

    def name(self) -> str:
        return self.NAME

    def displayName(self) -> str:
        return self.TITLE

    def shortHelpString(self) -> str:
        # QGIS makes a paragraph of each line.
        return "\n".join(" ".join(paragraph.split()) for paragraph in self.HELP.split("\n\n"))

    def icon(self) -> QIcon:
        return self.provider().icon()

    def createInstance(self) -> Algorithm:
        return type(self)()

    def add(self, *parameters: Parameter) -> None:
        """Add parameters in the order of the dialog."""
        for parameter in parameters:
            self.addParameter(parameter)


class EngineAlgorithm(Algorithm):
    """An algorithm that runs one of the engine's commands on the raster INPUT."""

    COMMAND: str
    LAYER_SUFFIX = "objects"

    def __init__(self) -> None:
        super().__init__()
        self._option_names: list[str] = []

    def add_options(self, *parameters: Parameter) -> None:
        """Add parameters whose values go to the engine as they are."""
        self._option_names += [parameter.name() for parameter in parameters]
        self.add(*parameters)

    def options(self, values: Values, context: QgsProcessingContext) -> dict[str, Any]:
        """Return those of the engine's options that the user has set."""
        options = {}
        for name in self._option_names:
            if isinstance(values.get(name), (list, tuple)):  # A script's BANDS=[3, 2, 1].
                value = ",".join(map(str, values[name]))
            else:
                value = self.parameterAsString(values, name, context)
            if name == "SENSITIVITY":
                is_default = value == self.parameterDefinition(name).defaultValue()
                value = "" if is_default else SENSITIVITIES.get(value, value)
            if value:
                options[name.lower().replace("_", "-")] = value
        return options

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        self.engine = require_engine(feedback)
        layer = self.parameterAsRasterLayer(values, "INPUT", context)
        if layer is None:
            raise QgsProcessingException(self.invalidRasterError(values, "INPUT"))
        self.layer_id, self.scene_name = layer.id(), _name_of(layer)
        self.take_layer(layer, values, context)
        return True

    def take_layer(
        self, layer: QgsRasterLayer, values: Values, context: QgsProcessingContext
    ) -> None:
        """Copy what the run needs of the layer, while still on the layer's thread."""
        raise NotImplementedError

    def add_objects_output(self) -> None:
        """Add OUTPUT and COUNT, which `write_objects` fills."""
        self.add(QgsProcessingParameterVectorDestination("OUTPUT", "Objects"))
        self.addOutput(QgsProcessingOutputNumber("COUNT", "Number of objects"))

    def write_objects(
        self,
        raster: str,
        options: dict[str, Any],
        values: Values,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        origin: Origin | None = None,
    ) -> dict[str, Any]:
        """Have the engine write OUTPUT from `raster`, and return the algorithm's results."""
        path = self.parameterAsOutputLayer(values, "OUTPUT", context)
        may_hold_others = path.lower().endswith(".gpkg") and Path(path).exists()
        # Processing replaces outputs; its file chooser has asked.
        options = {**options, "out": path, "overwrite": True}
        result = run_engine(self.engine, self.COMMAND, feedback, options, [raster])
        _report(result, feedback)
        source = f"{path}|layername={result['layer']}" if may_hold_others else path

        def finish(layer: QgsVectorLayer) -> None:
            style_objects(layer, result.get("colours", {}))
            (origin or Origin()).store(layer)

        load_styled(path, source, f"{self.scene_name} {self.LAYER_SUFFIX}", finish, context)
        return {"OUTPUT": source, "COUNT": result["count"]}


class SceneAlgorithm(EngineAlgorithm):
    """An algorithm whose INPUT is imagery: a file or a basemap."""

    def add_as_drawn(self) -> None:
        """Add the choice to treat a file like a basemap."""
        label = "Use the layer as QGIS draws it"
        self.add(advanced(QgsProcessingParameterBoolean("AS_DRAWN", label, False)))

    def take_layer(
        self, layer: QgsRasterLayer, values: Values, context: QgsProcessingContext
    ) -> None:
        self.scene = Scene(layer, self.parameterAsBoolean(values, "AS_DRAWN", context))

    def options(self, values: Values, context: QgsProcessingContext) -> dict[str, Any]:
        return {**self.scene.options, **super().options(values, context)}

    def polygons(
        self, name: str, values: Values, context: QgsProcessingContext
    ) -> list[QgsGeometry]:
        """Return the geometries of `features`."""
        return [feature.geometry() for feature in self.features(name, values, context)]

    def features(
        self, name: str, values: Values, context: QgsProcessingContext, points: bool = False
    ) -> list[QgsFeature]:
        """Return a parameter's polygons in the scene's CRS; none only if it was left empty."""
        source = self.parameterAsSource(values, name, context)
        if source is not None:
            return read_features(source, self.scene.crs, context, points)
        if values.get(name):
            raise QgsProcessingException(self.invalidSourceError(values, name))
        return []
