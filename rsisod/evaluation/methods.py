"""What is scored: a model run on whole images, or a folder of finished maps."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit, logit

from rsisod.datasets.pictures import Pair, list_pictures, open_picture, read_mask
from rsisod.errors import DatasetError
from rsisod.inference import load_runtime
from rsisod.options import DEFAULT_MODEL
from rsisod.paths import StrPath, local_path

_SATURATED = 1e-7  # A float32 probability closer than this to 0 or 1 has lost its logit.


def to_label_size(probability: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Resize a model's output bilinearly as logits, as the protocol does, and round to 8 bits."""
    logits = logit(probability.astype(np.float64).clip(_SATURATED, 1 - _SATURATED))
    saliency: NDArray[np.uint8] = np.rint(255 * expit(_resize(logits, shape))).astype(np.uint8)
    return saliency


def _resize(values: NDArray[np.float64], shape: tuple[int, ...]) -> NDArray[np.float64]:
    return np.asarray(cv2.resize(values, shape[::-1], interpolation=cv2.INTER_LINEAR), np.float64)


class Model:
    """A model that sees each whole image at the size that it was trained on."""

    def __init__(self, model: StrPath, device: str) -> None:
        self.name = os.fspath(model)
        # A Detector's runtime alone, so that a machine without the geo packages can score maps.
        self.runtime = load_runtime(model, device)
        info = self.runtime.info
        trained = info.provenance.get("recipe", {}).get("window")
        self._side = min(trained or info.window, info.window)
        kinds = [channel.kind for channel in info.channels]
        # A model of classes alone has no saliency, and is scored by its likeliest class.
        self._channels = [i for i, kind in enumerate(kinds) if kind == "saliency"] or [
            i for i, kind in enumerate(kinds) if kind != "contact"
        ]

    def saliency(self, pair: Pair) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """Return the map and the label of one image."""
        image, label = pair.read()
        side, info = self._side, self.runtime.info
        spare = 0 if info.fits_windows else info.window - side
        rgb = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))
        # A file may take no other size than its window, so mirror images fill the rest.
        window = np.pad(rgb.transpose(2, 0, 1), ((0, 0), (0, spare), (0, spare)), "symmetric")
        probability = self.runtime.predict(window[None])[0, self._channels, :side, :side].max(0)
        return to_label_size(probability, label.shape), label


class MapFolder:
    """Maps named after their images."""

    def __init__(self, folder: StrPath) -> None:
        if not local_path(folder, "--maps").is_dir():
            raise DatasetError(f"--maps {folder} is not a folder: give one that holds <id>.png")
        self.name = os.fspath(folder)
        self.files = list_pictures(Path(folder))

    def check(self, pairs: Sequence[Pair]) -> None:
        """Refuse an incomplete folder, whose average would compare with no other."""
        if missing := [pair.id for pair in pairs if pair.id not in self.files]:
            raise DatasetError(
                f"{self.name} lacks {len(missing)} of {len(pairs)} maps, such as "
                f"{missing[0]}.png: give the maps of this data set and split"
            )

    def saliency(self, pair: Pair) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """Return the map, resized to its label if need be, and the label."""
        label = read_mask(pair.mask)
        values = _read_map(self.files[pair.id])
        if values.shape != label.shape:
            values = _resize(values, label.shape)
        return np.rint(values).astype(np.uint8), label


Method = Model | MapFolder


def _read_map(path: Path) -> NDArray[np.float64]:
    """Return a map as 0 to 255, from 8 bits, 16 bits or floats."""
    with open_picture(path) as picture:
        if not picture.mode.startswith(("I", "F")):
            return np.asarray(picture.convert("L"), np.float64)
        values = np.asarray(picture, np.float64)
    full = next((full for full in (1, 255, 65535) if values.max() <= full), None)
    if full is None or values.min() < 0:
        raise DatasetError(f"{path} does not hold probabilities: save it as 0 to 1 or 0 to 255")
    return values * (255 / full)


def open_methods(models: Sequence[StrPath], maps: Sequence[StrPath], device: str) -> list[Method]:
    """Open the models and then the folders; with neither, the default model."""
    folders = [MapFolder(folder) for folder in maps]
    if not (models or maps):
        models = [DEFAULT_MODEL]
    return [*(Model(model, device) for model in models), *folders]
