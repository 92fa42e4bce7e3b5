"""The samples that teach a model to outline, and a run on them."""

import numpy as np
import pytest
import shapely
import yaml

import rsisod
from rsisod.channels import Channel
from rsisod.datasets.coco import read_coco
from rsisod.datasets.instances import whole_instances
from rsisod.models.metadata import ModelInfo
from rsisod.models.prompts import BOX_SHARE, FRAMED_REACH, with_mark
from rsisod.progress import Reporter
from rsisod.training.config import Config
from rsisod.training.prompt_source import PromptSource
from tests.datasets.folders import rectangle, write_coco
from tests.training.runs import TINY

SIZE = 128
CHANNELS = {"outline": "saliency", "framed": "object"}


def masked(*boxes):
    mask = np.zeros((64, 64), bool)
    for left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = True
    runs = np.diff(np.flatnonzero(np.diff(mask.T.ravel(), prepend=False)), prepend=0, append=64**2)
    return rectangle(*boxes[0], segmentation={"size": [64, 64], "counts": runs.tolist()})


def draw(root, objects, entry=None, **settings):
    write_coco(root / "set", ["ship", "tank"], [objects] * 10)
    config = Config(data={"set": entry or {}}, **settings)
    info = ModelInfo(
        channels=tuple(map(Channel, CHANNELS, CHANNELS.values())), window=SIZE, overlap=0
    )
    source, rng = (
        PromptSource(config.data, root, config, info, Reporter()),
        np.random.default_rng(0),
    )
    return [source.draw(0, rng) for _ in range(30)]


def test_only_whole_separate_objects_are_instances(tmp_path):
    cut, track, pitch = rectangle(0, 5, 20, 15), rectangle(30, 5, 60, 30), rectangle(35, 9, 55, 25)
    ponds = masked((5, 40, 20, 50), (30, 40, 42, 60), (50, 50, 53, 53))
    objects = [cut, track, pitch, ponds, rectangle(5, 20, 20, 30, iscrowd=1)]
    (picture,) = read_coco(write_coco(tmp_path, ["any"], [objects])).images
    bounds = [shapely.multipoints(each.points).bounds for each in whole_instances(picture, 8)]
    assert bounds == [(30, 5, 60, 30), (5, 40, 20, 50), (30, 40, 42, 60)]


@pytest.mark.parametrize("annotation", [rectangle(20, 24, 46, 40), masked((20, 24, 46, 40))])
def test_a_tight_box_fills_the_middle_and_its_mask_lies_on_the_object(tmp_path, annotation):
    prompts = {"points": 0, "jitter": 0, "loose": 0, "coarsen": 0}
    for image, target, known in draw(
        tmp_path, [annotation], prompts=prompts, augmentation={"rotate": 0.5}
    ):
        mask, bright = target[..., 0] > 127, image[..., 0] > 130
        assert (mask & bright).sum() / (mask | bright).sum() > 0.97
        for places in np.nonzero(mask):
            edges = places.min(), SIZE - 1 - places.max()
            assert edges == pytest.approx([SIZE * (1 - BOX_SHARE) / 2] * 2, abs=3.5)
        assert known.all(axis=(0, 1)).tolist() == [True, False]


def test_a_point_is_marked_on_the_object_which_is_framed_only_at_the_right_zoom(tmp_path):
    framed = []
    for image, target, known in draw(tmp_path, [rectangle(20, 24, 46, 40)], prompts={"points": 1}):
        np.testing.assert_array_equal(image, with_mark(image))
        assert known.all()
        assert target[63:65, 63:65, 0].max() > 127
        reach = (abs(np.argwhere(target[..., 0] > 127) - 63.5).max() + 0.5) / 64
        if min(abs(reach - limit) for limit in FRAMED_REACH) > 0.02:
            framed.append(FRAMED_REACH[0] < reach < FRAMED_REACH[1])
            np.testing.assert_array_equal(target[..., 1], target[..., 0] * framed[-1])
    assert set(framed) == {True, False}


def test_objects_chooses_the_classes(tmp_path):
    objects, entry = (
        [rectangle(5, 5, 25, 25), rectangle(35, 35, 55, 55, 2)],
        {"objects": {"tank": {"share": 1}}},
    )
    samples = draw(tmp_path, objects, entry, prompts={"points": 0})
    assert {tuple(image[64, 64]) for image, _, _ in samples} == {(40, 220, 40)}


def test_a_set_without_whole_objects_is_refused(tmp_path):
    with pytest.raises(rsisod.InputError, match="set has no object to outline"):
        draw(tmp_path, [rectangle(0, 5, 25, 25)])


@pytest.mark.slow
def test_a_run_learns_to_outline(tmp_path):
    ships = write_coco(
        tmp_path / "ships", ["ship"], [[rectangle(n, 8, n + 16, 40)] for n in range(4, 44)]
    )
    recipe = {"channels": CHANNELS, **TINY, "epochs": 12, "augmentation": {"rotate": 1}}
    recipe["network"] = TINY["network"] | {"position": True}
    (config := tmp_path / "tiny.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
    result = rsisod.train(ships, config=config, out=tmp_path / "run", device="cpu")
    found = rsisod.outline(ships / "images/16.png", (18, 7, 38, 43), model=result.out).geometry[0]
    truth = shapely.box(20, 8, 36, 40)
    assert (found & truth).area / (found | truth).area > 0.85
    assert result.command == "outline"
