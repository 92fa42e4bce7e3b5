"""Layers in plain NumPy, for one CxHxW map. They take only weights from the layers under test."""

import math

import numpy as np
import torch
from torch import nn


def scramble(module):
    """Give every weight and statistic its own value, so that no term hides behind a zero or one."""
    generator = torch.Generator().manual_seed(0)
    module.double().eval().requires_grad_(False)
    for parameter in module.parameters():
        scale = parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.5
        parameter.normal_(0, scale, generator=generator)
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d | nn.LayerNorm):
            norm.weight.uniform_(0.5, 1.5, generator=generator)
        if isinstance(norm, nn.BatchNorm2d):
            norm.running_mean.normal_(0, 0.2, generator=generator)
            norm.running_var.uniform_(0.5, 1.5, generator=generator)
    return module


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def batch(array):
    return torch.from_numpy(np.ascontiguousarray(array))[None]


def assert_matches(found, expected, tolerance=1e-6):
    """Compare a batch of one with its NumPy counterpart."""
    assert found.shape == (1, *expected.shape)
    np.testing.assert_allclose(found[0].numpy(), expected, rtol=tolerance, atol=tolerance)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    exp = np.exp(x - x.max(-1, keepdims=True))
    return exp / exp.sum(-1, keepdims=True)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def linear(layer, tokens):
    return tokens @ layer.weight.numpy().T + layer.bias.numpy()


def layer_norm(layer, tokens):
    centred = tokens - tokens.mean(-1, keepdims=True)
    scaled = centred / np.sqrt(tokens.var(-1, keepdims=True) + 1e-5)
    return scaled * layer.weight.numpy() + layer.bias.numpy()


def batch_norm(layer, x):
    mean, variance, scale, shift = (
        value.numpy()[:, None, None]
        for value in (layer.running_mean, layer.running_var, layer.weight, layer.bias)
    )
    return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift


def conv(layer, x, dilation=1):
    """A size-preserving convolution; depthwise if each filter sees one of several channels."""
    weight = layer.weight.numpy()
    _, inputs, rows, columns = weight.shape
    down, across = dilation * (rows // 2), dilation * (columns // 2)
    padded = np.pad(x, [(0, 0), (down, down), (across, across)])
    out = np.zeros((len(weight), *x.shape[1:]))
    for row, column in np.ndindex(rows, columns):
        shifted = padded[:, row * dilation :, column * dilation :][:, : x.shape[1], : x.shape[2]]
        tap = weight[:, :, row, column]
        out += np.tensordot(tap, shifted, 1) if inputs == len(x) else tap[:, :, None] * shifted
    return out if layer.bias is None else out + layer.bias.numpy()[:, None, None]


def cbr(block, x, dilation=1):
    return np.maximum(batch_norm(block[1], conv(block[0], x, dilation)), 0)


def sample(x, row, column):
    """Bilinear sampling with zeros outside the map: equation 3 of the ALNet paper."""
    down = np.maximum(0, 1 - abs(row - np.arange(x.shape[-2])))
    across = np.maximum(0, 1 - abs(column - np.arange(x.shape[-1])))
    return x @ across @ down


def resize(x, height, width, corners=False):
    """Bilinear resizing, between pixel centres unless the corners are to be aligned."""

    def matrix(new, old):
        centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        positions = np.linspace(0, old - 1, new) if corners else centres
        return np.maximum(0, 1 - abs(positions[:, None] - np.arange(old)))

    return matrix(height, x.shape[-2]) @ x @ matrix(width, x.shape[-1]).T


def as_tokens(x):
    return x.reshape(len(x), -1).T


def as_map(tokens):
    side = math.isqrt(len(tokens))
    return tokens.T.reshape(-1, side, side)
