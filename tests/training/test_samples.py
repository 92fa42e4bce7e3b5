import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsisod.channels import Channel
from rsisod.datasets.labelled_image import LabelledImage
from rsisod.training.appearance import tint_regions, vary_appearance
from rsisod.training.augmentation import add_cloud, draw_sample, flip, warp
from rsisod.training.config import Augmentation, Optimizer
from rsisod.training.optimization import rate_factor
from rsisod.training.targets import Sample, contact_target, to_sample

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def labelled(height=90, width=140):
    """An image whose red band is its label."""
    mask = np.zeros((height, width), np.uint8)
    mask[5:25, 10:40] = 255
    image = np.dstack([mask, np.full_like(mask, 60), np.full_like(mask, 90)])
    return LabelledImage(image, {"saliency": mask}, frozenset({"saliency"}))


@given(seeds)
def test_the_label_moves_with_the_image(rng):
    def cut(view):
        return warp(labelled(), rng.random(2) * (140, 90), view.scale, view.angle, 64)

    settings = Augmentation(crop=0.3, pad=0.3, rotate=0.5, windows=0.5, splice=0.5)
    image, target, known = draw_sample(cut, [Channel()], settings, rng)
    assert (image.shape, target.shape) == ((64, 64, 3), (64, 64, 1))
    assert np.abs(image[..., :1].astype(int) - target).max() <= 1
    assert (image[..., 1] == 60).all()  # Mirrored, never padded with black.
    assert (known == 255).all()


def test_a_square_image_seen_whole_is_unchanged():
    source = labelled(64, 64)
    assert np.array_equal(warp(source, (32, 32), 1, 0, 64).image, source.image)


@pytest.mark.parametrize("scale", [0.7, 1, 1.2, 2.5])
@pytest.mark.parametrize("angle", [0, 30])
def test_a_warp_centres_and_scales_an_object(scale, angle):
    mask = np.zeros((300, 400), np.uint8)
    mask[100:120, 200:230] = 255
    source = LabelledImage(
        np.dstack([mask] * 3), {"ship": mask}, frozenset(), ~mask, mask * np.uint16(9)
    )
    warped = warp(source, (215, 110), scale, angle, 64)
    shown = warped.masks["ship"] / 255
    assert shown.sum() == pytest.approx(600 / scale**2, rel=0.03)
    for axis in np.indices(shown.shape):
        assert np.average(axis, weights=shown) == pytest.approx(31.5, abs=0.6)
    assert set(np.unique(warped.instances)) == {0, 255 * 9}
    assert not warped.known[shown > 0].any()


def test_each_channel_learns_only_where_it_is_labelled():
    ship, water = np.uint8([[255, 0, 0, 0]]), np.uint8([[255, 255, 0, 0]])
    source = LabelledImage(
        np.zeros((1, 4, 3), np.uint8),
        {"ship": ship, "water": water},
        frozenset({"ship", "tank"}),
        known=np.uint8([[255, 255, 255, 0]]),
    )
    kinds = {"any": "saliency", "ship": "object", "tank": "object", "car": "object"}
    kinds |= {"water": "region", "contact": "contact"}
    _, target, known = to_sample(source, [Channel(*pair) for pair in kinds.items()])
    shown = np.where(known[0].T > 0, np.where(target[0].T > 0, "1", "0"), "?")
    assert dict(zip(kinds, map("".join, shown), strict=True)) == {
        "any": "????",
        "ship": "100?",
        "tank": "000?",
        "car": "0???",
        "water": "01??",
        "contact": "????",
    }


@pytest.mark.parametrize(
    ("objects", "contact"),
    [
        ("1111122222", "...####..."),
        ("1111022222", "...###...."),
        ("1110002222", "...###...."),
        ("10000000002", ".....#....."),
        ("100000000002", "............"),
        ("1111011111", ".........."),
        ("1112223333", ".###.###.."),  # The thin one in the middle keeps a core.
    ],
)
def test_contact_is_a_band_between_different_objects(objects, contact):
    instances = np.tile([int(number) for number in objects], (7, 1))
    assert "".join(np.where(contact_target(instances)[3], "#", ".")) == contact


def test_a_tint_gives_the_region_alone_another_colour_or_a_sheen():
    image, mask = np.zeros((2, 64, 64), np.uint8)
    mask[:32] = 255
    water = LabelledImage(np.dstack([image] * 3), {"water": mask}, frozenset())
    rng, channels = np.random.default_rng(0), [Channel("water", "region")]
    tinted = np.array([tint_regions(water, channels, rng).image for _ in range(30)])
    assert not tinted[:, 33:].any()
    assert tinted[:, :31].any(axis=(1, 2, 3)).all()
    assert 8 < np.count_nonzero(tinted[:, :31, :, 0].std(axis=(1, 2))) < 22


@pytest.mark.parametrize(("flips", "count"), [("all", 8), ("horizontal", 2), ("none", 1)])
def test_flips_reach_each_orientation(flips, count):
    corners = np.arange(4, dtype=np.uint8).reshape(2, 2)
    sample, rng = Sample(np.dstack([corners] * 3), corners, corners), np.random.default_rng(0)
    seen = {flip(sample, Augmentation(flips=flips), rng).target.tobytes() for _ in range(100)}
    assert len(seen) == count


@given(seeds)
def test_another_look_keeps_a_white_object_brighter(rng):
    mask = labelled().masks["saliency"]
    image = np.where(mask[..., None], 230, 50).astype(np.uint8).repeat(3, axis=2)
    varied = vary_appearance(
        image, Augmentation(colour=1, false_colour=1, infrared=0.5, enhance=0.5, degrade=1), rng
    )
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


def test_a_stage_can_end_at_a_share_of_its_peak_rate():
    settings = Optimizer(schedule="triangle", warmup=0.5, final=0.6)
    assert [rate_factor(settings, p / 4) for p in range(5)] == pytest.approx([0, 0.5, 1, 0.8, 0.6])


def test_cloud_is_white_and_hides_its_labels():
    grey, rng = np.full((32, 32, 3), 40, np.uint8), np.random.default_rng(0)
    marked, unknown = np.full((32, 32, 2), 255, np.uint8), np.zeros((32, 32, 2), np.uint8)
    clouded = [add_cloud(Sample(grey, marked, unknown), rng) for _ in range(20)]
    image, target, known = map(np.array, zip(*clouded, strict=True))
    assert 0.5 < (target == 0).mean() < 0.95
    assert np.array_equal(known, ~target)
    assert image[target[..., 0] == 0].min() >= 142
    assert image[target[..., 0] > 0].max() <= 148


def varied_greys(grey, **settings):
    image, rng = np.full((32, 32, 3), grey, np.uint8), np.random.default_rng(0)
    return np.array([vary_appearance(image, Augmentation(**settings), rng) for _ in range(20)])


def test_shade_darkens_bright_ground_unevenly():
    varied = varied_greys(220, shade=1)
    assert varied.mean() < 160
    assert varied.std(axis=(1, 2)).any()


def test_dimming_darkens_white_or_only_lifts_black():
    white, black = (varied_greys(grey, dim=1).mean(axis=(1, 2, 3)) for grey in (255, 0))
    assert 4 < np.count_nonzero(white == 255) < 18
    assert (white[white < 255] < 230).all()
    assert (black[white == 255] > 20).all()


def test_a_blocky_picture_repeats_its_pixels_and_stays_in_place():
    image = np.tile(np.arange(0, 240, 4, dtype=np.uint8)[None, :, None], (60, 1, 3))
    varied = vary_appearance(image, Augmentation(blocky=1), np.random.default_rng(0))
    assert 15 <= len(np.unique(varied)) <= 40
    assert np.abs(varied.astype(int) - image).max() <= 10


def test_infrared_makes_plants_bright_and_leaves_roads_dull():
    image = np.full((8, 16, 3), 100, np.uint8)
    image[:, 8:] = 50, 100, 40
    varied = vary_appearance(image, Augmentation(infrared=1), np.random.default_rng(0))
    assert varied[:, :6].max() <= 100 < 140 < varied[:, 10:].max()
