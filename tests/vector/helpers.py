from contextlib import contextmanager

import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.windows import Window, subdivide

from rsisod.scene import Georeference
from rsisod.vector import Block, Objects, Vectorizer, VectorOptions, open_writer, trace

EXACT = VectorOptions(simplify=0, min_area=0)
NORTH_UP = Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)
ROTATED = NORTH_UP @ Affine.rotation(31)


def grid(shape, crs="EPSG:32633", transform=NORTH_UP):
    return Georeference(crs and CRS(crs), transform, shape[1], shape[0])


def blocks_of(probability, valid=None, size=(64, 64), region=None):
    probability = np.asarray(probability, np.float32)
    valid = np.ones(probability.shape, bool) if valid is None else valid
    region = region or Window(0, 0, *probability.shape[::-1])
    windows = subdivide(region, *size)
    return [Block(w, probability[w.toslices()], valid[w.toslices()]) for w in windows]


def join(blocks, georef, options=EXACT, region=None, name="scene.tif"):
    region = region or Window(0, 0, georef.width, georef.height)
    vectorizer = Vectorizer(georef, region, options, name)
    batches = [vectorizer.add(trace(block, options.threshold)) for block in blocks]
    return Objects.concat([*batches, vectorizer.finish()])


def objects_of(probability, crs="EPSG:32633", transform=NORTH_UP, options=EXACT, **more):
    georef = grid(probability.shape, crs, transform)
    return join(blocks_of(probability), georef, options, **more)


def two_objects(**more):
    """A square frame of 300 pixels, then a bar of 50 that the scene's edge cuts."""
    probability = np.zeros((40, 40))
    probability[5:25, 5:25] = 0.75
    probability[10:20, 10:20] = 0
    probability[30:35, 30:40] = 1
    return objects_of(probability, **more)


def write(path, objects, layer="objects", overwrite=False, metadata=None):
    options = {"layer": layer, "overwrite": overwrite, "metadata": metadata or {}}
    with open_writer(path, crs=objects.crs, **options) as writer:
        writer.write(objects)
    return path


def assert_identical(one, other):
    assert shapely.to_wkb(one.geometry).tolist() == shapely.to_wkb(other.geometry).tolist()
    for name, values in one.columns.items():
        np.testing.assert_array_equal(values, other.columns[name], err_msg=name)


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@contextmanager
def file_size_limit(size):
    """Make writes past `size` bytes fail, as they do on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
