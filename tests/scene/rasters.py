"""Small rasters for tests."""

import warnings

import numpy as np
import rasterio
from affine import Affine
from PIL import Image

from rsisod.scene import ReadOptions, open_scene

UTM = "EPSG:32633"
ORIGIN = Affine(1, 0, 500_000, 0, -1, 5_000_000)


def photo(height=120, width=160, seed=0):
    """Make 8-bit RGB with fields, woods and texture, none of it near black or white."""
    rng = np.random.default_rng(seed)
    coarse = rng.uniform(0, 1, (height // 24 + 2, width // 24 + 2)).astype("float32")
    ground = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))
    texture = rng.normal(0, 1, (height, width)) * np.where(ground < 0.4, 8, 1)
    colour = np.array([0, 10, -5])[:, None, None]
    return np.clip(40 + 150 * ground + texture + colour, 45, 240).astype("uint8")


def write(path, values, *, transform=ORIGIN, crs=UTM, mask=None, driver="GTiff", **keywords):
    """Write bands. Keywords that name a dataset attribute set it; the rest go to GDAL."""
    names = ("colorinterp", "descriptions", "scales", "offsets")
    attributes = {name: keywords.pop(name) for name in names if name in keywords}
    count, height, width = values.shape
    size = {"count": count, "height": height, "width": width, "dtype": values.dtype}
    path.parent.mkdir(exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(
            path, "w", driver, crs=crs, transform=transform, **size, **keywords
        ) as out:
            for name, value in attributes.items():
                setattr(out, name, value)
            out.write(values)
            if mask is not None:
                out.write_mask(mask)
    return path


def cut(values, folder, rows, cols, *, buffer=0, name="{row}_{col}.tif", transform=ORIGIN, **more):
    """Write an image as tiles that start at these rows and columns."""
    return [
        write(
            folder / name.format(row=top, col=left),
            values[:, top : bottom + buffer, left : right + buffer],
            transform=transform @ Affine.translation(left, top),
            **more,
        )
        for top, bottom in zip(rows, [*rows[1:], values.shape[1]], strict=True)
        for left, right in zip(cols, [*cols[1:], values.shape[2]], strict=True)
    ]


def diamond(height, width):
    """Mark the footprint of a rotated scene."""
    rows, cols = np.mgrid[:height, :width]
    return abs(rows / height - 0.5) + abs(cols / width - 0.5) < 0.55


def sea(level, noise, dtype, size=256):
    """Make open water: a blue-green level with sensor noise."""
    colour = np.array([0.85, 1.0, 1.1])[:, None, None]
    return (level * colour + np.random.default_rng(0).normal(0, noise, (3, size, size))).astype(
        dtype
    )


def read(source, **options):
    """Read all of a scene's region."""
    with open_scene(source, ReadOptions(**options)) as scene:
        return scene.read(scene.region)


def difference(a, b):
    """Give the mean absolute difference, in levels."""
    return np.abs(a.astype(float) - b).mean()
