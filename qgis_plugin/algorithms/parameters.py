"""The parameters that stand for the engine's options. MIN_AREA is `--min-area`, and so on."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
)

Parameter = QgsProcessingParameterDefinition


def advanced(*parameters: Parameter) -> list[Parameter]:
    """Put parameters in the dialog's Advanced group."""
    for parameter in parameters:
        parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return list(parameters)


def number(name: str, label: str, default: float | None = None, **limits: Any) -> Parameter:
    """Return a number that is not negative. Left unset, it takes the engine's default."""
    kind = QgsProcessingParameterNumber.Type.Double
    return QgsProcessingParameterNumber(
        name, label, kind, default, optional=default is None, **{"minValue": 0, **limits}
    )


def pixels(name: str, label: str) -> Parameter:
    """Return an optional whole number of pixels."""
    kind = QgsProcessingParameterNumber.Type.Integer
    return QgsProcessingParameterNumber(name, f"{label} (pixels)", kind, optional=True, minValue=0)


def text(name: str, label: str) -> Parameter:
    """Return optional text, which the engine checks."""
    return QgsProcessingParameterString(name, label, optional=True)


def polygons(name: str, label: str, optional: bool = True) -> Parameter:
    """Return a polygon layer, or its selected features."""
    kinds = [QgsProcessing.SourceType.TypeVectorPolygon]
    return QgsProcessingParameterFeatureSource(name, label, kinds, optional=optional)


def model(label: str) -> Parameter:
    """Return an optional model file."""
    files = "Models (*.onnx *.safetensors)"
    return QgsProcessingParameterFile("MODEL", label, optional=True, fileFilter=files)


def resolution() -> Parameter:
    """Return the ground resolution at which the model sees the imagery."""
    return number("RESOLUTION", "Ground resolution (m per pixel)")


def filters(threshold: float | None) -> list[Parameter]:
    """Return the two settings that most change which polygons come out."""
    return [
        number("THRESHOLD", "Threshold", threshold, maxValue=1),
        number("MIN_AREA", "Minimum area (m²)"),
    ]


def outline_options() -> list[Parameter]:
    """Return the other settings for polygons."""
    return advanced(
        number("MIN_SCORE", "Minimum peak score", maxValue=1),
        number("SIMPLIFY", "Simplification tolerance (m)"),
        text("LAYER", "Layer name in a GeoPackage"),
    )


def scene_options() -> list[Parameter]:
    """Return the settings for how imagery is read, and where the model runs."""
    devices = ["auto", "cpu", "cuda", "mps"]
    return advanced(
        text("BANDS", "Bands (red,green,blue)"),
        text("VALUE_RANGE", "Value range (black,white)"),
        text("NODATA", "Nodata value"),
        QgsProcessingParameterEnum(
            "DEVICE", "Device", devices, defaultValue="auto", usesStaticStrings=True
        ),
    )
