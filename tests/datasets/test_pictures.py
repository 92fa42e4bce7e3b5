import numpy as np
import pytest
from PIL import Image

from rsisod.datasets.pictures import Pair, read_mask
from rsisod.errors import DatasetError
from tests.datasets.folders import square

MASK = square(8)


def painted(foreground, background, dtype=np.uint8):
    where = MASK[..., None] if np.ndim(foreground) else MASK
    return Image.fromarray(np.where(where, foreground, background).astype(dtype))


def indexed(foreground, background, palette):
    picture = painted(foreground, background)
    picture.putpalette(palette)
    return picture


SAVED = {
    "0-255.png": painted(255, 0),
    "0-1.png": painted(1, 0),
    "class-7.png": painted(7, 0),
    "class-200.png": painted(200, 0),
    "greys.png": painted(255, 128),
    "bits.png": Image.fromarray(MASK),
    "lossy.jpg": painted(255, 0),
    "16-bit.png": painted(65535, 300, np.uint16),
    "instances.png": painted(300, 0, np.uint16),
    "float.tif": painted(0.9, 0.1, np.float32),
    "voc-palette.png": indexed(1, 0, [0, 0, 0, 128, 0, 0]),
    "white-first-palette.png": indexed(0, 1, [255, 255, 255, 0, 0, 0]),
    "rgb-white.png": painted([255, 255, 255], 0),
    "rgb-ones.png": painted([1, 1, 1], 0),
    "rgb-blue.png": painted([0, 0, 255], 0),
    "white-on-transparent-white.png": painted([255, 255, 255, 255], [255, 255, 255, 0]),
    "half-transparent-red.png": painted([255, 0, 0, 100], [0, 0, 0, 0]),
}


@pytest.mark.parametrize("name", SAVED)
def test_masks_as_people_save_them(tmp_path, name):
    SAVED[name].save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), MASK)


@pytest.mark.parametrize(
    "colours", [([253, 231, 36], [68, 1, 84]), ([0, 0, 0, 255], [0, 0, 0, 0])], ids=str
)
def test_two_colours_or_black_on_transparent_are_ambiguous(tmp_path, colours):
    painted(*colours).save(tmp_path / "mask.png")
    with pytest.raises(DatasetError, match="which colour is its background"):
        read_mask(tmp_path / "mask.png")


def test_a_photograph_turns_to_fit_its_mask(tmp_path):
    pair = Pair("a", tmp_path / "a.png", tmp_path / "mask.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    painted(255, 0).save(pair.image, exif=exif)
    for mask in MASK, np.rot90(MASK, -1):
        Image.fromarray(mask).save(pair.mask)
        pair.check()
        np.testing.assert_array_equal(np.asarray(pair.read()[0])[..., 0] > 0, mask)


def test_unusable_pairs_name_the_cause(tmp_path):
    pair = Pair("a", tmp_path / "a.png", tmp_path / "mask.png")
    painted(255, 0).save(pair.mask)
    painted(4000, 0, np.uint16).save(pair.image)
    with pytest.raises(DatasetError, match="more than 8 bits"):
        pair.check()
    Image.new("RGB", (10, 10)).save(pair.image)
    with pytest.raises(DatasetError, match="32×24 pixels and its image is 10×10"):
        pair.check()
    pair.image.write_text("not a picture")
    with pytest.raises(DatasetError, match=r"cannot read .*a\.png"):
        pair.check()
