"""rsisod:setup. As an algorithm it has a log and Cancel, and works from `qgis_process`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
    QgsSettings,
)

from .. import environments
from ..child import stop_if_cancelled
from ..engine import SETTING, VARIABLE, run_engine
from ..installer import install
from .base import Algorithm, Values

BASE_DOWNLOAD = "ONNX Runtime, rasterio, GeoPandas and what they need from PyPI (about 260 MB)"
TRAINING_DOWNLOAD = "PyTorch with CUDA, Lightning and TorchGeo (about 3 GB)"


class SetUp(Algorithm):
    """Builds the private engine, or records which program to use instead."""

    NAME = "setup"
    TITLE = "Set up engine"
    HELP = f"""The model runs in a program of its own, the engine. Run builds it in a private
        folder of your QGIS profile. Nothing is installed into QGIS or your system.

        <b>This downloads</b> {BASE_DOWNLOAD}. rsisod and its model come with the plugin.

        <b>GPU and training support</b> also downloads {TRAINING_DOWNLOAD}. On Windows, PyTorch
        comes from pytorch.org.

        You need install nothing first. If neither QGIS's Python nor another suits, it also
        downloads the installer uv from PyPI, and uv downloads a Python from GitHub.

        If you have installed rsisod yourself, name its program, and nothing is downloaded.

        If set-up fails or you cancel it, the engine that you had keeps working."""

    def flags(self) -> QgsProcessingAlgorithm.Flags:
        return super().flags() | QgsProcessingAlgorithm.Flag.FlagHideFromModeler

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        self.add(
            QgsProcessingParameterBoolean(
                "TRAINING", "GPU and training support (3 GB more)", False
            ),
            QgsProcessingParameterFile("EXECUTABLE", "Or use this rsisod program", optional=True),
        )
        self.addOutput(QgsProcessingOutputString("DEVICES", "Devices that the engine can use"))

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        executable = self.parameterAsFile(values, "EXECUTABLE", context)
        training = self.parameterAsBoolean(values, "TRAINING", context)
        if executable:
            executable = str(Path(executable).absolute())
            info = run_engine([executable], "info", feedback)
        else:
            info = _build(training, feedback)
        settings = QgsSettings()
        settings.setValue(SETTING, executable)
        settings.sync()
        devices = ", ".join(info["devices"])
        feedback.pushInfo(f"rsisod {info['version']} is ready. Devices: {devices}.")
        if training and info["devices"] == ["cpu"]:
            feedback.pushWarning("No GPU was found. An NVIDIA card needs driver 580 or newer.")
        if not executable and os.environ.get(VARIABLE):
            feedback.pushWarning(f"{VARIABLE} is set: unset it to use the new engine.")
        return {"DEVICES": devices}


def _build(training: bool, feedback: QgsProcessingFeedback) -> dict[str, Any]:
    """Build the private engine, and return what it says of itself."""
    feedback.pushInfo(f"Downloading {BASE_DOWNLOAD}.")
    if training:
        feedback.pushInfo(f"Downloading {TRAINING_DOWNLOAD}.")
    try:
        with environments.replacement() as environment:
            install(environment, training, feedback)
            return run_engine(environments.engine_command(environment), "info", feedback)
    except (QgsProcessingException, OSError) as error:
        stop_if_cancelled(feedback)
        raise QgsProcessingException(f"Set-up failed and changed nothing: {error}") from error
