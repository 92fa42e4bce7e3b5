"""How a model that outlines is shown a box or a point. Training and outlining share these rules.

It takes plain RGB, as every model does. For a box, the crop is stretched so that the box fills
its middle. For a point, the crop is square on the ground, and has a mark painted on its centre.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsisod.channels import Channel

# `outline` is the object. `framed` is the same where a point's crop shows it whole and large, and
# nothing elsewhere, so that crops of several sizes can be compared.
OUTLINE_CHANNELS = ("outline", "framed")
BOX_SHARE = 0.72  # of the crop's side
FRAMED_REACH = (0.3, 0.95)  # from the point to the object's far edge, in halves of the crop's side


def is_outline_model(channels: Sequence[Channel]) -> bool:
    """Tell a model that outlines a given object from one that detects."""
    return tuple(channel.name for channel in channels) == OUTLINE_CHANNELS


def with_mark(crop: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return an H×W×3 crop with the mark of a point, in colours that no ground has side by side."""
    marked, middle = crop.copy(), len(crop) // 2
    marked[middle - 2 : middle + 2, middle - 2 : middle + 2] = 255, 0, 255
    marked[middle - 1 : middle + 1, middle - 1 : middle + 1] = 0, 255, 0
    return marked
