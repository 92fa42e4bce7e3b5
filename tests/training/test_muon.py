import copy

import pytest
import torch
from torch import nn

from rsisod.training.muon import Muon, orthogonalize


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def descend(optimizer, parameters, seeds):
    for seed in seeds:
        generator = torch.Generator().manual_seed(seed)
        for parameter in parameters:
            noise = torch.randn(parameter.numel(), generator=generator)
            parameter.grad = noise.view(parameter.shape)
        optimizer.step()


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_unequal_directions_come_out_about_equal(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(-5, -3, 12) @ right
    lengths = left.T @ orthogonalize(matrix) @ right.T
    assert torch.allclose(lengths, lengths.diag().diag(), atol=1e-3)
    assert 0.65 < lengths.diag().min() < lengths.diag().max() < 1.25


def test_no_gradient_is_no_step():
    assert torch.equal(orthogonalize(torch.zeros(8, 8)), torch.zeros(8, 8))


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch before 2.9 has no Muon")
def test_a_convolution_moves_as_its_matrix_does_in_torch():
    start = torch.randn(16, 8, 3, 3)
    ours = nn.Parameter(start.clone(memory_format=torch.channels_last))
    theirs = nn.Parameter(start.flatten(1).clone())
    settings = {"lr": 0.1, "weight_decay": 0.2}
    descend(Muon([ours], **settings), [ours], range(4))
    reference = torch.optim.Muon([theirs], adjust_lr_fn="match_rms_adamw", **settings)
    descend(reference, [theirs], range(4))
    assert (ours - start).abs().mean() > 0.05
    assert torch.allclose(ours.flatten(1), theirs, atol=0.005)  # torch rounds to bfloat16.


@pytest.mark.parametrize("shape", [(16,), (16, 1, 3, 3), (16, 3, 3, 3), (1, 16, 3, 3)])
def test_biases_and_thin_kernels_move_as_in_adamw(shape):
    ours, theirs = nn.Parameter(torch.ones(shape)), nn.Parameter(torch.ones(shape))
    descend(Muon([ours], lr=0.1), [ours], range(3))
    descend(torch.optim.AdamW([theirs], lr=0.1), [theirs], range(3))
    assert torch.equal(ours, theirs)


def test_a_stored_state_goes_on_to_the_same_weights():
    first = list(nn.Conv2d(8, 8, 3).parameters())
    optimizer = Muon(first, lr=0.1)
    descend(optimizer, first, range(2))
    second = copy.deepcopy(first)
    resumed = Muon(second)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    descend(optimizer, first, range(2, 4))
    descend(resumed, second, range(2, 4))
    assert all(map(torch.equal, first, second))
