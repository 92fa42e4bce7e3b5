import hashlib
import re
import threading
from fractions import Fraction
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

from rsisod.errors import ModelError
from rsisod.models import mscan
from rsisod.models.mscan import MSCAN, Block, load_mscan_weights, mscan_b
from tests.models.reference import assert_matches, batch, batch_norm, conv, gelu, noise, scramble


@pytest.fixture
def small(monkeypatch):
    """MSCAN with few blocks and channels, so that its checkpoints are quick to write."""
    monkeypatch.setattr(mscan, "CHANNELS", (4, 8, 12, 16))
    monkeypatch.setattr(mscan, "DEPTHS", (1, 1, 2, 1))
    return scramble(MSCAN()).float().state_dict()


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Return a function that serves weights on loopback in place of the public ones."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def serve(state):
        draft = tmp_path / "draft.pth"
        torch.save(state, draft)
        name = f"mscan_b-{hashlib.sha256(draft.read_bytes()).hexdigest()[:8]}.pth"
        monkeypatch.setattr(mscan, "WEIGHTS_URL", f"http://127.0.0.1:{server.server_port}/{name}")
        return draft.rename(tmp_path / name)

    yield serve
    server.shutdown()
    server.server_close()


def test_block():
    block, x = scramble(Block(3, 2, drop_path=0.1)), noise(3, 23, 25)
    gate, z = block.attn.spatial_gating_unit, batch_norm(block.norm1, x)
    u = gelu(conv(block.attn.proj_1, z))
    t = conv(gate.conv0, u)
    strips = (
        conv(gate.conv0_2, conv(gate.conv0_1, t))
        + conv(gate.conv1_2, conv(gate.conv1_1, t))
        + conv(gate.conv2_2, conv(gate.conv2_1, t))
    )
    attended = z + conv(block.attn.proj_2, u * conv(gate.conv3, t + strips))
    y = x + block.layer_scale_1.numpy()[:, None, None] * attended
    hidden = gelu(conv(block.mlp.dwconv, conv(block.mlp.fc1, batch_norm(block.norm2, y))))
    expected = y + block.layer_scale_2.numpy()[:, None, None] * conv(block.mlp.fc2, hidden)
    assert_matches(block(batch(x)), expected)


def test_layout_is_that_of_the_public_checkpoints():
    module = mscan_b(pretrained=False).eval()
    assert sum(p.numel() for p in module.parameters()) == 26_277_824
    expected = {
        "patch_embed1.proj.0.weight": (32, 3, 3, 3),
        "patch_embed1.proj.4.running_var": (64,),
        "patch_embed3.proj.bias": (320,),
        "patch_embed4.norm.running_mean": (512,),
        "block1.2.layer_scale_2": (64,),
        "block2.0.mlp.dwconv.weight": (1024, 1, 3, 3),
        "block3.11.attn.spatial_gating_unit.conv0_1.weight": (320, 1, 1, 7),
        "block3.11.attn.spatial_gating_unit.conv2_2.weight": (320, 1, 21, 1),
        "block4.2.mlp.fc2.weight": (512, 2048, 1, 1),
        "norm4.bias": (512,),
    }
    state = module.state_dict()
    assert {key: state[key].shape for key in expected} == expected

    maps = module(torch.randn(1, 3, 64, 64))
    assert [m.shape[1:3] for m in maps] == list(zip(module.channels, (16, 8, 4, 2), strict=True))
    assert max(m.mean(1).abs().max() for m in maps) < 1e-5, "each stage ends in a layer norm"


def original(state):
    renamed = {key.replace("dwconv", "dwconv.dwconv"): value for key, value in state.items()}
    return {"state_dict": {**renamed, "head.weight": torch.zeros(1000, 16)}, "meta": {"epoch": 300}}


def prefixed(state):
    return {"state_dict": {f"backbone.{key}": value for key, value in state.items()}}


@pytest.mark.parametrize("spelling", [dict, original, prefixed])
def test_loads_each_spelling(small, tmp_path, spelling):
    torch.save(spelling(small), tmp_path / "weights.pth")
    module = MSCAN()
    load_mscan_weights(module, tmp_path / "weights.pth")
    torch.testing.assert_close(module.state_dict(), small, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda state: {k: v for k, v in state.items() if k != "norm2.bias"}, "norm2.bias"),
        (lambda state: {**state, "norm5.bias": torch.zeros(1)}, "norm5.bias"),
        (lambda state: {**state, "norm1.bias": torch.zeros(1)}, "norm1.bias"),
        (lambda state: list(state.values()), "does not hold"),
        (lambda state: {"state_dict": state, "meta": Fraction(1, 2)}, "plain PyTorch weights"),
    ],
    ids=["missing", "extra", "wrong shape", "a list", "a pickled object"],
)
def test_refuses_other_checkpoints_and_changes_nothing(small, tmp_path, damage, cause):
    torch.save(damage(small), tmp_path / "weights.pth")
    module = MSCAN()
    with pytest.raises(ModelError, match=cause):
        load_mscan_weights(module, tmp_path / "weights.pth")
    assert module.norm4.weight.eq(1).all()


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>", b"PK\x03\x04 cut short"])
def test_refuses_other_files(small, tmp_path, content):
    (tmp_path / "weights.pth").write_bytes(content)
    with pytest.raises(ModelError, match="cannot be read"):
        load_mscan_weights(MSCAN(), tmp_path / "weights.pth")


def test_downloads_once(small, publish):
    served = publish(small)
    torch.testing.assert_close(mscan_b(pretrained=True).state_dict(), small)
    served.unlink()
    torch.testing.assert_close(mscan_b(pretrained=True).state_dict(), small)


@pytest.mark.parametrize("fault", ["404", "invalid hash"])
def test_failed_download_gives_a_remedy_that_works(small, publish, fault):
    served = publish(small)
    served.unlink() if fault == "404" else served.write_bytes(b"cut short")
    with pytest.raises(ModelError, match=fault) as failure:
        mscan_b(pretrained=True)
    torch.save(small, re.search(r"save \S+ as (.+)", str(failure.value))[1])
    torch.testing.assert_close(mscan_b(pretrained=True).state_dict(), small)
