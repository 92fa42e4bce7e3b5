"""Each module of ALNet against the paper's equations."""

import numpy as np
import pytest
import torch
from torchvision.ops import deform_conv2d

from rsisod.models import create_model
from rsisod.models.alnet import (
    BoundaryEnhancement,
    DeformableAlignment,
    FlowAlignment,
    NoAlignment,
    Refinement,
    StripAttention,
)
from tests.models.reference import (
    as_tokens,
    assert_matches,
    batch,
    batch_norm,
    cbr,
    conv,
    noise,
    resize,
    sample,
    scramble,
    sigmoid,
    softmax,
)

# Coarse and fine grids: a ratio of two, and another ratio on each axis.
GRIDS = [((3, 4), (6, 8)), ((3, 3), (5, 7))]


def offsets(module, coarse, fine):
    """Equation 1."""
    return conv(module.offsets, np.concatenate([resize(coarse, *fine.shape[1:]), fine]))


def flow_aligned(module, coarse, fine):
    """Equations 2 and 3, between pixel centres and with the edge repeated, as in upsampling."""
    delta, out = offsets(module, coarse, fine), np.empty_like(fine)
    size = np.array(coarse.shape[1:])
    for row, column in np.ndindex(fine.shape[1:]):
        moved = (np.add((row, column), delta[:, row, column]) + 0.5) * size / fine.shape[1:] - 0.5
        out[:, row, column] = sample(coarse, *np.clip(moved, 0, size - 1))
    return out


def deformably_aligned(module, coarse, fine):
    """Equations 4 and 5."""
    predicted, upsampled = offsets(module, coarse, fine), resize(coarse, *fine.shape[1:])
    kernel, out = module.conv.weight.numpy(), np.zeros_like(fine)
    for row, column, i, j in np.ndindex(*fine.shape[1:], 3, 3):
        tap, here = 3 * i + j, predicted[:, row, column]
        value = sample(upsampled, row + i - 1 + here[2 * tap], column + j - 1 + here[2 * tap + 1])
        out[:, row, column] += kernel[:, :, i, j] @ value * sigmoid(here[18 + tap])
    return out


def columns(x):
    return x.mean(1).T


def rows(x):
    return x.mean(2).T


def attended(module, x, poolings=(columns,)):
    """Equations 7 and 8."""
    q, k, v = (cbr(block, x) for block in (module.query, module.key, module.value))
    gathered = sum(softmax(as_tokens(q) @ pool(k).T) @ pool(v) for pool in poolings)
    return x + gathered.T.reshape(x.shape)


def enhanced(module, x):
    guidance = cbr(module.guidance, x)
    boundary = batch_norm(module.boundary[1], conv(module.boundary[0], guidance))
    return cbr(module.merge, np.concatenate([x, guidance])), boundary


def run(module, *maps):
    """Run in float32, which the alignments sample in, and go back to float64 weights."""
    out = module.float()(*(batch(x).float() for x in maps))
    module.double()
    return out


@pytest.mark.parametrize(("coarse", "fine"), GRIDS)
@pytest.mark.parametrize(
    ("kind", "equation"), [(FlowAlignment, flow_aligned), (DeformableAlignment, deformably_aligned)]
)
def test_alignment(kind, equation, coarse, fine):
    module, coarse, fine = scramble(kind(4)), noise(4, *coarse), 3 * noise(4, *fine)
    assert abs(offsets(module, coarse, fine)[:2]).max() > 3, "some samples fall outside the map"
    assert_matches(run(module, coarse, fine), equation(module, coarse, fine), tolerance=1e-5)


@pytest.mark.parametrize("kind", [NoAlignment, FlowAlignment])
def test_no_flow_is_bilinear_upsampling(kind):
    coarse, fine = noise(4, 3, 4), noise(4, 6, 8)
    assert_matches(run(kind(4).requires_grad_(False), coarse, fine), resize(coarse, 6, 8))


def test_deformable_alignment_starts_as_half_a_convolution():
    module, coarse = DeformableAlignment(4).requires_grad_(False), noise(4, 3, 4)
    found = run(module, coarse, noise(4, 6, 8))
    assert_matches(found, conv(module.conv, resize(coarse, 6, 8)) / 2)


def test_deformable_alignment_has_the_values_and_gradients_of_torchvision():
    module = scramble(DeformableAlignment(4)).float().requires_grad_()
    coarse, fine = torch.randn(2, 2, 4, 6, 8).contiguous().requires_grad_()
    predicted = module.offsets(torch.cat([coarse, fine], dim=1))
    shifts, mask = predicted[:, :18], predicted[:, 18:].sigmoid()
    expected = deform_conv2d(coarse, shifts, module.conv.weight, padding=1, mask=mask)
    found = module(coarse, fine.contiguous(memory_format=torch.channels_last))
    inputs = [coarse, *module.parameters()]
    gradients = [torch.autograd.grad(y.square().mean(), inputs) for y in (found, expected)]
    torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]))


@pytest.mark.parametrize(
    ("kind", "poolings"),
    [
        ("vertical", [columns]),
        ("horizontal", [rows]),
        ("both", [columns, rows]),
        ("non-local", [as_tokens]),
    ],
)
def test_strip_attention(kind, poolings):
    module, x = scramble(StripAttention(32, kind)), 2 * noise(32, 5, 7)
    assert module.query[0].out_channels == 4
    assert_matches(module(batch(x)), attended(module, x, poolings), tolerance=1e-5)


def test_strip_attention_survives_logits_beyond_half_precision():
    module, x = scramble(StripAttention(32)).float(), 1000 * torch.randn(1, 32, 2, 7)
    with torch.autocast("cpu", torch.float16):
        assert module(x).isfinite().all()


def test_boundary_enhancement():
    module, x = scramble(BoundaryEnhancement(8)), noise(8, 5, 7)
    for found, expected in zip(module(batch(x)), enhanced(module, x), strict=True):
        assert_matches(found, expected)


def test_refinement_gives_each_pixel_its_own_correction():
    module, features, image = scramble(Refinement(8)), noise(8, 2, 3), noise(3, 8, 12)
    detail = cbr(module.stem, image)[:, ::2, ::2] + resize(cbr(module.reduce, features), 4, 6)
    corrections, expected = conv(module.correct, cbr(module.merge, detail)), np.empty((1, 8, 12))
    for row, column in np.ndindex(2, 2):
        expected[0, row::2, column::2] = corrections[2 * row + column]
    logits = noise(1, 2, 3)
    found = module(batch(features), batch(image), batch(logits))
    assert_matches(found, resize(logits, 8, 12) + expected)


def test_the_modules_are_wired_as_in_the_paper():
    network = create_model("alnet-r", backbone="resnet10t", width=16)
    network = scramble(network).float()
    image = np.random.default_rng(0).random((3, 64, 96))
    mean, std = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    stages = network.backbone(batch((image - mean) / std).float())
    found = network.outputs(batch(image).float())
    network.double()

    x1, x2, x3, x4 = (stage[0].double().numpy() for stage in stages)
    *lateral, top = network.preprocess
    d = cbr(top[1], cbr(top[0], x4))
    for level, x in [(3, x3), (2, x2), (1, x1)]:
        step, f = network.integrate[level - 1], cbr(lateral[level - 1], x)
        d = cbr(step.merge, deformably_aligned(step.align, d, f) + f)
        d = attended(step.attend, d) if level > 1 else d
    features, boundary = enhanced(network.enhance, d)
    assert_matches(found["saliency"], resize(conv(network.head, features), 64, 96), tolerance=1e-4)
    assert_matches(found["boundary"], resize(boundary, 64, 96), tolerance=1e-4)
