"""The parameters that stand for the engine's options. MIN_AREA is `--min-area`, and so on.

The plugin cannot import rsisod, so each option has a line here, and a test holds these lines to
the declarations in rsisod/options.py. A parameter that is left unset takes the engine's default.
"""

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

CLASSES = ["aircraft", "ship", "tank", "sports", "water", "vehicle", "other"]
# The engine's number for each word. The highest leaves no minimum score.
SENSITIVITIES = {"low": "0.3", "normal": "1", "high": "3", "highest": "1e9"}


def class_boxes() -> Parameter:
    """Return a tick box for each class of the bundled model."""
    boxes = QgsProcessingParameterEnum(
        "FIND", "Classes", CLASSES, allowMultiple=True, optional=True, usesStaticStrings=True
    )
    boxes.setMetadata({"widget_wrapper": {"useCheckBoxes": True, "columns": 4}})
    return boxes


def classes(label: str = "Classes (such as ship,tank, or all)") -> Parameter:
    """Return the classes of any model, by name."""
    return text("CLASSES", label)


def sensitivity(default: str | None = "normal") -> Parameter:
    """Return how weak an object may be."""
    return choice("SENSITIVITY", "Sensitivity", list(SENSITIVITIES), default)


def object_options() -> list[Parameter]:
    """Return the further options that choose the objects and write them."""
    return [
        number("MIN_AREA", "Minimum area (m²)"),
        advanced(number("MAX_AREA", "Maximum area (m²)")),
        advanced(number("THRESHOLD", "Pixel threshold (lower gives wider outlines)", maxValue=1)),
        advanced(number("MIN_SCORE", "Minimum peak score", maxValue=1)),
        advanced(number("SIMPLIFY", "Simplification tolerance (m)")),
        layer_name(),
    ]


def layer_name() -> Parameter:
    """Return the name of the layer that is written."""
    return advanced(text("LAYER", "Layer name in a GeoPackage"))


def scene_options() -> list[Parameter]:
    """Return the options for how imagery is read, and where the model runs."""
    return [
        number("RESOLUTION", "Ground resolution (m per pixel)"),
        *reading_options(),
        advanced(choice("DEVICE", "Device", ["auto", "cpu", "cuda", "mps"], "auto")),
    ]


def reading_options() -> list[Parameter]:
    """Return the options that stand in for what a file says of itself."""
    return [
        advanced(number("PIXEL_SIZE", "Pixel size of a picture without a CRS (m)")),
        advanced(text("BANDS", "Bands (red,green,blue)")),
        advanced(text("VALUE_RANGE", "Value range (black,white)")),
        advanced(text("NODATA", "Nodata value")),
    ]


def detection_options() -> list[Parameter]:
    """Return the options that only Detect has."""
    return [
        advanced(text("SCALES", "Scales (such as 1,2,4)")),
        advanced(pixels("WINDOW", "Window", minValue=16, maxValue=4096)),
        advanced(pixels("OVERLAP", "Overlap of windows")),
        advanced(text("MODEL_INPUT", "Input of another program's model (0-1, 0-255 or imagenet)")),
        advanced(text("SCHEDULER", "Address of a Dask scheduler")),
    ]


def advanced(parameter: Parameter) -> Parameter:
    """Put a parameter in the dialog's Advanced group."""
    parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return parameter


def number(name: str, label: str, default: float | None = None, **limits: Any) -> Parameter:
    """Return a number that is not negative, and optional unless it has a default."""
    kind = QgsProcessingParameterNumber.Type.Double
    return QgsProcessingParameterNumber(
        name, label, kind, default, optional=default is None, **{"minValue": 0, **limits}
    )


def pixels(name: str, label: str, **limits: Any) -> Parameter:
    """Return an optional whole number of pixels."""
    parameter = number(name, f"{label} (pixels)", **limits)
    parameter.setDataType(QgsProcessingParameterNumber.Type.Integer)
    return parameter


def text(name: str, label: str) -> Parameter:
    """Return optional text, which the engine checks."""
    return QgsProcessingParameterString(name, label, optional=True)


def choice(name: str, label: str, values: list[str], default: str | None) -> Parameter:
    """Return one of some words, optional unless it has a default."""
    return QgsProcessingParameterEnum(
        name, label, values, defaultValue=default, optional=default is None, usesStaticStrings=True
    )


def polygons(name: str, label: str, optional: bool = True) -> Parameter:
    """Return a polygon layer, or its selected features."""
    kinds = [QgsProcessing.SourceType.TypeVectorPolygon]
    return QgsProcessingParameterFeatureSource(name, label, kinds, optional=optional)


def model(label: str) -> Parameter:
    """Return an optional model: a file, or the name of a bundled one."""
    # Without the second filter, Processing would refuse a name.
    files = "Models (*.onnx *.safetensors);;All files (*)"
    return QgsProcessingParameterFile("MODEL", label, optional=True, fileFilter=files)
