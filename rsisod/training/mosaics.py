"""Several samples side by side in one input.

A small crop shows one kind of place, so a network that pools over its whole input learns to judge
by the place: no water near a stadium. A large window mixes places, and so does a mosaic.
"""

from torch import Tensor


def join(batch: Tensor, rows: int, cols: int) -> Tensor:
    """Lay each `rows` × `cols` maps of an N×C×H×W batch out as one, with channels last."""
    _, channels, height, width = batch.shape
    tiles = batch.movedim(1, -1).reshape(-1, rows, cols, height, width, channels)
    return tiles.transpose(2, 3).reshape(-1, rows * height, cols * width, channels).movedim(-1, 1)


def part(mosaics: Tensor, rows: int, cols: int) -> Tensor:
    """Undo `join`, at whatever size the mosaics now have."""
    count, channels, height, width = mosaics.shape
    tiles = mosaics.movedim(1, -1).reshape(
        count, rows, height // rows, cols, width // cols, channels
    )
    return tiles.transpose(2, 3).flatten(0, 2).movedim(-1, 1)
