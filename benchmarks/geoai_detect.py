"""geoai's two calls on our weights; prints their seconds. speed.py runs this in geoai's Python."""

import sys
import time

import numpy as np
import torch
from geoai.inference import predict_geotiff
from geoai.utils import raster_to_vector

from rsisod.models.file import read_model


def main(model: str, scene: str, mask: str, out: str, *window_and_overlap: str) -> None:
    network, info = read_model(model)
    classes = [index for index, channel in enumerate(info.channels) if channel.class_name]
    started = time.perf_counter()
    predict_geotiff(
        torch.nn.Sequential(network, torch.nn.Sigmoid()),
        scene,
        mask,
        *map(int, window_and_overlap),
        num_classes=len(info.channels),
        # A mask of bytes is the quickest thing for geoai to write and trace.
        postprocess_fn=lambda maps: (maps[classes].max(axis=0) > 0.5).astype(np.uint8),
        output_dtype="uint8",
        output_nodata=0,
        device="cpu",
        verbose=False,
    )
    raster_to_vector(mask, out, output_format="gpkg")
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
