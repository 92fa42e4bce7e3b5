import numpy as np
import pytest
from onnx import helper

from rsisod.models.metadata import Channel, ModelInfo
from tests.interactive.scenes import SHAPES, write_scene
from tests.onnx_models import save_model

WINDOW = 128


@pytest.fixture(scope="session")
def red_outliner(tmp_path_factory):
    """The object is whatever is red and not blue. It is framed if no red is on the crop's rim."""
    rim = np.pad(np.zeros((WINDOW - 2,) * 2, np.float32), 1, constant_values=1)
    nodes = [
        helper.make_node("Conv", ["image", "redness"], ["red"]),
        helper.make_node("Relu", ["red"], ["outline"]),
        helper.make_node("Mul", ["outline", "rim"], ["on_rim"]),
        helper.make_node("GlobalMaxPool", ["on_rim"], ["cut"]),
        helper.make_node("Sub", ["one", "cut"], ["whole"]),
        helper.make_node("Mul", ["outline", "whole"], ["framed"]),
        helper.make_node("Concat", ["outline", "framed"], ["saliency"], axis=1),
    ]
    redness = np.array([1, 0, -1], np.float32).reshape(1, 3, 1, 1)
    channels = Channel("outline"), Channel("framed", "object")
    return save_model(
        tmp_path_factory.mktemp("outliner") / "red-outliner.onnx",
        nodes,
        {"redness": redness, "rim": rim, "one": np.float32([1])},
        shape=["batch", 3, WINDOW, WINDOW],
        out_shape=["batch", 2, WINDOW, WINDOW],
        info=ModelInfo(window=WINDOW, overlap=0, channels=channels),
    )


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("scene") / "scene.tif", SHAPES.values())
