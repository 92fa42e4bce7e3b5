import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsisod.training.augmentation import flip, vary_look
from rsisod.training.config import Augmentation, Optimizer
from rsisod.training.framing import frame, splice
from rsisod.training.optimization import rate_factor
from rsisod.training.samples import Sample

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def picture(height=90, width=140):
    """A picture whose red band is its label."""
    mask = np.zeros((height, width), np.uint8)
    mask[5:25, 10:40] = 255
    return np.dstack([mask, np.full_like(mask, 60), np.full_like(mask, 90)]), mask


@given(seeds)
def test_the_label_moves_with_the_image(rng):
    settings = Augmentation(crop=0.3, pad=0.3, rotate=0.5, windows=0.5)
    image, mask = splice(*(frame(picture(), 64, settings, rng) for _ in range(2)), rng)
    sample = flip(Sample(image, mask, mask), settings, rng)
    assert sample.image.shape == (64, 64, 3)
    assert np.abs(sample.image[..., 0].astype(int) - sample.mask).max() <= 1
    assert (sample.image[..., 1] == 60).all()  # Mirrored, never padded with black.


def test_without_augmentation_a_square_picture_is_unchanged():
    image, mask = frame(picture(64, 64), 64, Augmentation(), np.random.default_rng(0))
    assert np.array_equal(image, picture(64, 64)[0])
    assert np.array_equal(mask, picture(64, 64)[1])


@given(seeds)
def test_empty_ground_holds_no_object(rng):
    image, mask = np.zeros((200, 200, 3), np.uint8), np.zeros((200, 200), np.uint8)
    mask[:8, :8] = 255
    assert not frame((image, mask), 64, Augmentation(empty=1), rng)[1].any()


@pytest.mark.parametrize(("flips", "count"), [("all", 8), ("horizontal", 2), ("none", 1)])
def test_flips_reach_each_orientation(flips, count):
    corners = np.arange(4, dtype=np.uint8).reshape(2, 2)
    sample, rng = Sample(np.dstack([corners] * 3), corners, corners), np.random.default_rng(0)
    seen = {flip(sample, Augmentation(flips=flips), rng).mask.tobytes() for _ in range(100)}
    assert len(seen) == count


@given(seeds)
def test_another_look_keeps_a_white_object_brighter(rng):
    mask = picture()[1]
    image = np.where(mask[..., None], 230, 50).astype(np.uint8).repeat(3, axis=2)
    varied = vary_look(image, Augmentation(colour=1, false_colour=1, degrade=1), rng)
    assert varied.dtype == np.uint8
    assert varied[mask > 0].mean() > varied[mask == 0].mean() + 50


@pytest.mark.parametrize(
    ("schedule", "warmup", "expected"),
    [
        ("triangle", 0.5, [0, 0.5, 1, 0.5, 0]),
        ("pgnet", 0.5, [0, 0.25, 1, 0.5, 0]),
        ("cosine", 0.25, [0, 1, 0.75, 0.25, 0]),
    ],
)
def test_schedules(schedule, warmup, expected):
    settings = Optimizer(schedule=schedule, warmup=warmup)
    assert [rate_factor(settings, p / 4) for p in range(5)] == pytest.approx(expected)
