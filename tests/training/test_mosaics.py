import pytest
import torch

from rsisod.errors import InputError
from rsisod.training import mosaics
from rsisod.training.config import load_config


def test_samples_lie_side_by_side_in_reading_order():
    batch = torch.rand(12, 3, 4, 5)
    joined = mosaics.join(batch, 2, 3)
    assert joined.shape == (2, 3, 8, 15)
    assert torch.equal(joined[1, :, 4:, 5:10], batch[6 + 3 + 1])


def test_outputs_of_another_size_return_to_their_samples():
    batch = torch.rand(12, 3, 4, 6)
    pooled = torch.nn.functional.max_pool2d(mosaics.join(batch, 3, 2), 2)
    assert torch.equal(mosaics.part(pooled, 3, 2), torch.nn.functional.max_pool2d(batch, 2))


def test_a_batch_that_cannot_fill_the_mosaics_is_refused():
    options = {"batch_size": 8, "augmentation": {"mosaics": [[2, 2], [2, 3]]}}
    with pytest.raises(InputError, match="multiple of 12"):
        load_config(None, options)
