"""The plugin's parameters against the options that rsisod declares."""

import sys

import pytest

from rsisod import Detector
from rsisod.options import DetectOptions, ModelOptions, ReadOptions, VectorizeOptions

pytestmark = pytest.mark.slow  # QGIS takes that long to start.

MODEL = [option for option in ModelOptions.declared() if option.name in ("model", "device")]
DECLARED = {
    "detect": [*DetectOptions.declared(), *ModelOptions.declared()],
    "vectorize": VectorizeOptions.declared(),
    "train": [*ReadOptions.declared(), *MODEL],
}
# QGIS has its own way to these: the layer's CRS, OUTPUT, its file chooser and the map.
LEFT_TO_QGIS = {"bbox", "crs", "out", "overwrite", "preview"}
LEFT_TO_LIKE = {"like", "unlike", "save_model"}  # They have an algorithm of their own.
PLUGINS_OWN = {
    "detect": {"INPUT", "OUTPUT", "EXTENT", "AS_DRAWN", "FIND"},
    "vectorize": {"INPUT", "OUTPUT"},
    "train": {"INPUT", "OUTPUT", "LABELS", "CLASS_FIELD", "MINUTES", "AS_DRAWN"},
}
WIDGETS = {"aoi": "source", "model": "file", "saliency": "rasterDestination", "device": "enum"}
FIRST_RELEASE = {
    "detect": "INPUT EXTENT AOI THRESHOLD MIN_AREA MODEL RESOLUTION BANDS VALUE_RANGE NODATA "
    "DEVICE MIN_SCORE SIMPLIFY LAYER SCALES WINDOW OVERLAP SCHEDULER AS_DRAWN OUTPUT SALIENCY",
    "vectorize": "INPUT THRESHOLD MIN_AREA MIN_SCORE SIMPLIFY LAYER OUTPUT",
    "train": "INPUT LABELS AOI MINUTES RESOLUTION MODEL BANDS VALUE_RANGE NODATA DEVICE AS_DRAWN "
    "OUTPUT",
}


def definition(option, algorithm):
    """The parameter that stands for an option. What is unset takes the engine's default."""
    if option.name == "sensitivity":  # In words.
        words = ["low", "normal", "high", "highest"]
        default = None if algorithm == "vectorize" else "normal"  # There, as it was in Detect.
        return {"type": "enum", "default": default, "optional": not default, "choices": words}
    facts = {"type": WIDGETS.get(option.name, "string"), "default": None, "optional": True}
    if facts["type"] == "enum":
        choices = option.metavar.split("|")
        return {**facts, "default": option.default, "optional": False, "choices": choices}
    # Lists, and numbers without limits such as a nodata of NaN, are typed as text.
    if option.limits and not option.many:
        limits = [option.limits.low, min(option.limits.high, sys.float_info.max)]
        return {**facts, "type": option.kind.__name__, "limits": limits}
    return facts


@pytest.mark.parametrize("algorithm", DECLARED)
def test_each_option_has_a_parameter_of_its_type_limits_and_default(qgis, algorithm):
    parameters = qgis.describe_parameters(f"rsisod:{algorithm}")
    for name in PLUGINS_OWN[algorithm]:
        del parameters[name]
    options = [o for o in DECLARED[algorithm] if o.name not in LEFT_TO_QGIS | LEFT_TO_LIKE]
    assert parameters == {option.name.upper(): definition(option, algorithm) for option in options}


@pytest.mark.parametrize("algorithm", FIRST_RELEASE)
def test_saved_models_and_scripts_find_their_parameters(qgis, algorithm):
    assert set(FIRST_RELEASE[algorithm].split()) <= set(
        qgis.describe_parameters(f"rsisod:{algorithm}")
    )


def test_detect_leads_with_the_default_models_classes_and_the_sensitivity(qgis):
    parameters = qgis.describe_parameters("rsisod:detect")
    assert list(parameters)[:3] == ["INPUT", "FIND", "SENSITIVITY"]
    with Detector() as detector:
        assert sorted(parameters["FIND"]["choices"]) == sorted(detector.info.classes)
