"""A raster as 8-bit RGB with a validity mask, window by window, and its place on the ground."""

from rsisod.options import ReadOptions
from rsisod.paths import redact
from rsisod.scene.aoi import OutsideAoiError
from rsisod.scene.block import Block
from rsisod.scene.georeference import Georeference
from rsisod.scene.given import scene_paths
from rsisod.scene.layers import layer_name, read_layer
from rsisod.scene.opening import open_scene
from rsisod.scene.patch import Patch, fill_invalid
from rsisod.scene.scene import Imagery, Scene
from rsisod.scene.sources import Source, find_sources
from rsisod.scene.vector_files import layer_files

__all__ = [
    "Block",
    "Georeference",
    "Imagery",
    "OutsideAoiError",
    "Patch",
    "ReadOptions",
    "Scene",
    "Source",
    "fill_invalid",
    "find_sources",
    "layer_files",
    "layer_name",
    "open_scene",
    "read_layer",
    "redact",
    "scene_paths",
]
