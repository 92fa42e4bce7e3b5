"""rsisod:train, from a raster layer and drawn examples to a model file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
)

from ..engine import run_engine
from ..folders import scratch_folder
from ..polygons import bounds_of, write_features, write_polygons
from . import parameters
from .base import SceneAlgorithm, Values


class Train(SceneAlgorithm):
    """Runs `rsisod train --images`."""

    NAME = "train"
    TITLE = "Train on your own polygons"
    HELP = """Teaches the model to find objects like those that you have outlined, and saves a
        model file for Detect. The engine needs <b>GPU and training support</b>, a tick box in
        Set up engine.

        Ground without a <b>label</b> counts as background. So outline every object in the
        imagery, or give the <b>area where the labels are complete</b>.

        With a <b>class field</b>, the model learns each of its values as a class. A field called
        "class" is used unless you choose another. The value "background" marks a label as no
        object.

        A <b>basemap</b> needs that area and a ground resolution.

        An .onnx model runs on the CPU of any engine. A .safetensors model also runs on a GPU,
        and needs training support wherever it is used."""

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(
            QgsProcessingParameterRasterLayer("INPUT", "Imagery"),
            parameters.polygons("LABELS", "Labels", optional=False),
            parameters.polygons("AOI", "Area where the labels are complete"),
            parameters.number("MINUTES", "Minutes to train", 5, minValue=0.01),
        )
        self.add_options(
            QgsProcessingParameterField(
                "CLASS_FIELD", "Class field", parentLayerParameterName="LABELS", optional=True
            ),
            parameters.advanced(parameters.model("Model to start from")),
            *parameters.scene_options(),
        )
        self.add_as_drawn()
        files = "ONNX model (*.onnx);;PyTorch model (*.safetensors)"
        self.add(QgsProcessingParameterFileDestination("OUTPUT", "Model", files))

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        output = Path(self.parameterAsFileOutput(values, "OUTPUT", context))
        if output.suffix.lower() not in (".onnx", ".safetensors") or output.is_dir():
            raise QgsProcessingException(
                f"Cannot save {output}: name an .onnx or .safetensors file."
            )
        start = self.parameterAsFile(values, "MODEL", context)
        if start and Path(start).resolve() == output.resolve():
            raise QgsProcessingException(f"{output} is the model to start from: name another file.")
        labels = self.features("LABELS", values, context)
        area = self.polygons("AOI", values, context)
        resolution = self.parameterAsDouble(values, "RESOLUTION", context)
        options = self.options(values, context)
        options["max-time"] = self.parameterAsDouble(values, "MINUTES", context)
        # Beside the output, so that a folder which cannot be written is found before training.
        with scratch_folder(output.parent) as folder:
            self._require_training(feedback)
            crs = self.scene.crs
            options["labels"] = write_features(labels, crs, folder / "labels.gpkg", context)
            if area:
                options["aoi"] = write_polygons(area, crs, folder / "area.gpkg", context)
            options["images"] = self.scene.locate(bounds_of(area), resolution, folder, feedback)
            result = run_engine(self.engine, "train", feedback, {**options, "out": folder / "run"})
            Path(result["model"]).with_suffix(output.suffix.lower()).replace(output)
        return {"OUTPUT": str(output)}

    def _require_training(self, feedback: QgsProcessingFeedback) -> None:
        """Name the tick box, where the engine's own message would name a pip command."""
        if not run_engine(self.engine, "info", feedback)["extras"]["train"]:
            raise QgsProcessingException(
                "This engine cannot train: run Raster > rsisod > Set up engine, and tick "
                '"GPU and training support".'
            )
