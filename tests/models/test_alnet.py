"""ALNet as a whole: its backbones, its ablations, and that it learns."""

import pytest
import torch

from rsisod.models import create_model
from rsisod.models.alnet import sample
from rsisod.training.config import load_config
from rsisod.training.losses.alnet import alnet_loss
from tests.models.networks import SMALL, rectangles, small_alnet, training_loss, without_gradient

# Parameters of each module at ALNet-R's width of 256, worked out from its layers.
C = 256
FLOW = 9 * 2 * C * 2 + 2
DEFORMABLE = 9 * 2 * C * 27 + 27 + 9 * C * C
SAM = (C + 2) * (2 * C // 8 + C)
BEM = (C + 2) * C // 2 + (9 * C // 2 + 2) + (3 * C // 2 + 2) * C
BASELINE = 30_412_308 - 3 * DEFORMABLE - 2 * SAM - BEM

NO_BEM = {"boundary": False}
BARE = {"attention": "none", **NO_BEM}
# The paper's table 3: each row's network and loss config, and its parameters beyond the baseline.
ABLATIONS = {
    "w.o.Align": ({"alignment": "none", **BARE}, {}, 0),
    "F-Align": ({"alignment": "flow", **BARE}, {}, 3 * FLOW),
    "D-Align": (BARE, {}, 3 * DEFORMABLE),
    "+SAM-ver": (NO_BEM, {}, 3 * DEFORMABLE + 2 * SAM),
    "+SAM-hori": ({"attention": "horizontal", **NO_BEM}, {}, 3 * DEFORMABLE + 2 * SAM),
    "+BSAM": ({"attention": "both", **NO_BEM}, {}, 3 * DEFORMABLE + 2 * SAM),
    "+SAM-ver-1": ({"attention_levels": [1, 2, 3], **NO_BEM}, {}, 3 * DEFORMABLE + 3 * SAM),
    "+Non-Local": ({"attention": "non-local", **NO_BEM}, {}, 3 * DEFORMABLE + 2 * SAM),
    "+BEM": ({}, {}, 3 * DEFORMABLE + 2 * SAM + BEM),
    "w/o L_AX": ({}, {"auxiliary": 0}, 3 * DEFORMABLE + 2 * SAM + BEM),
    "w/o L_AW": ({}, {"attention_weighted": 0}, 3 * DEFORMABLE + 2 * SAM + BEM),
}


@pytest.mark.parametrize("row", ABLATIONS)
def test_ablation_has_the_modules_that_it_names(row):
    options, _, added = ABLATIONS[row]
    with torch.device("meta"):
        network = create_model("alnet-r", **options)
    assert sum(p.numel() for p in network.parameters()) == BASELINE + added


def test_each_ablation_trains_all_its_weights_on_a_loss_of_its_own():
    (image, target), losses = rectangles(2), set()
    for row, (options, loss_options, _) in ABLATIONS.items():
        torch.manual_seed(0)
        config = load_config("alnet-r", {"network": SMALL | options, "loss": loss_options})
        network = create_model(config.model, **config.network)
        loss = training_loss(network, config, image, target)
        loss.backward()
        assert without_gradient(network) == [], row
        losses.add(loss.item())
    assert len(losses) == len(ABLATIONS)


@pytest.mark.parametrize(
    ("name", "channels", "strides"),
    [
        ("alnet-r", [256, 512, 1024, 2048], [4, 8, 16, 32]),
        ("alnet-v", [128, 256, 512, 512], [2, 4, 8, 16]),
        ("alnet-ms", [64, 128, 320, 512], [4, 8, 16, 32]),
    ],
)
def test_backbone_taps(name, channels, strides):
    with torch.device("meta"):
        stages = create_model(name).backbone(torch.empty(2, 3, 352, 352))
    assert [stage.shape[1] for stage in stages] == channels
    assert [352 // stage.shape[2] for stage in stages] == strides


@pytest.mark.parametrize("options", [{}, {"alignment": "flow", "refine": True}], ids=str)
def test_overfits_a_few_images(options):
    (network, _), (image, target) = small_alnet(**options), rectangles(4)
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 60)
    for _ in range(60):
        optimiser.zero_grad()
        alnet_loss(network.outputs(image), target, torch.ones_like(target)).backward()
        optimiser.step()
        schedule.step()
    found, truth = network.eval()(image) > 0, target > 0
    iou = (found & truth).sum((2, 3)) / (found | truth).sum((2, 3))
    assert iou.min() > 0.9


@pytest.mark.parametrize("padding", ["border", "zeros"])
def test_the_sampling_for_apples_gpu_has_the_same_values_and_gradients(monkeypatch, padding):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 4, 5), 3 * torch.randn(2, 2, 8, 10), 3 * torch.randn(2, 2, 8, 10)]

    def run():
        sampled = sample(*(part.requires_grad_() for part in inputs), padding)
        return sampled, *torch.autograd.grad(sampled.square().sum(), inputs)

    expected = run()
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    monkeypatch.delattr(torch.nn.functional, "grid_sample")
    torch.testing.assert_close(run(), expected, atol=1e-4, rtol=1e-4)
