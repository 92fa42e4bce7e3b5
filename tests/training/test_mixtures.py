"""Several channels, learnt from data sets that each label some of them."""

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import rsisod
from rsisod.channels import Channel
from rsisod.errors import InputError
from rsisod.models import create_model
from rsisod.models.file import load_trained
from rsisod.models.metadata import ModelInfo
from rsisod.progress import Reporter
from rsisod.training.config import Config
from rsisod.training.image_source import ImageSource
from rsisod.training.start import with_channels
from tests.datasets.folders import rectangle, write_coco
from tests.training.runs import TINY

CHANNELS = {"ship": "object", "water": "region", "contact": "contact"}


@pytest.fixture
def root(tmp_path, squares):
    pairs = [[rectangle(n, 8, n + 16, 40), rectangle(n + 17, 8, n + 33, 40)] for n in range(4, 24)]
    write_coco(tmp_path / "ships", ["ship"], pairs)
    (tmp_path / "ponds").symlink_to(squares)
    (tmp_path / "ground").mkdir()
    for number in range(2):
        Image.new("RGB", (64, 64), (90, 60, 30)).save(tmp_path / "ground" / f"{number}.png")
    return tmp_path


def open_source(root, data, channels=CHANNELS, **settings):
    config = Config(data=data, channels=channels, **settings)
    outputs = tuple(Channel(*pair) for pair in channels.items())
    info = ModelInfo(channels=outputs, window=64, overlap=0)
    return ImageSource(config.data, root, config, info, Reporter())


def draw(source, count):
    rng = np.random.default_rng(0)
    return [source.draw(0, rng) for _ in range(count)]


def test_sets_are_drawn_by_their_shares_and_teach_their_own_channels(root):
    data = {
        "ships": {"share": 3},
        "ponds": {"share": 1, "masks": "water"},
        "ground": {"share": 4, "absent": ["ship", "water"]},
    }
    samples = draw(open_source(root, data), 240)
    taught = [tuple(sample.known.all(axis=(0, 1)).astype(int)) for sample in samples]
    shares = {kind: taught.count(kind) / 240 for kind in set(taught)}
    assert shares == pytest.approx({(1, 0, 1): 3 / 8, (0, 1, 0): 1 / 8, (1, 1, 0): 4 / 8}, abs=0.07)


def test_an_ignored_channel_learns_nothing(root):
    (sample,) = draw(open_source(root, {"ships": {"ignore": ["contact"]}}), 1)
    assert sample.known.any(axis=(0, 1)).tolist() == [True, True, False]


def test_a_rare_class_is_shown_at_the_length_asked_for(tmp_path):
    objects = [[rectangle(300, 200, 310, 210)]] + [[]] * 9
    write_coco(tmp_path / "rare", ["ship"], objects, size=(400, 400))
    data = {"rare": {"objects": {"ship": {"share": 1, "lengths": [20, 20]}}}}
    source = open_source(tmp_path, data, augmentation={"window_scales": (0.25, 4)})
    areas = [sample.target[..., 0].sum() / 255 for sample in draw(source, 20)]
    assert areas == pytest.approx([400] * 20, rel=0.1)


def test_empty_ground_holds_no_object(tmp_path):
    write_coco(tmp_path / "corner", ["ship"], [[rectangle(0, 0, 8, 8)]] * 2, size=(200, 200))
    source = open_source(tmp_path, {"corner": {"augmentation": {"empty": 1}}})
    assert not any(sample.target.any() for sample in draw(source, 20))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"ponds": {}}, "ponds labels none of the model's channels"),
        ({"ground": {"absent": ["boat"]}}, "no channel 'boat': choose from contact, ship, water"),
        ({"ships": {"objects": {"water": {"share": 1}}}}, "no COCO annotation of water"),
        ({"ships": {"holds_out": False}}, "holds nothing out"),
        ({"ships": {"share": 0}}, "trains on nothing"),
        ({"boats": {}}, "boats is not a folder"),
    ],
)
def test_an_unusable_mixture_is_refused(root, data, cause):
    with pytest.raises(InputError, match=cause):
        open_source(root, data)


def test_a_truncated_picture_stops_a_run_before_it_writes_anything(root, config):
    file = root / "ships/images/3.png"
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"3\.png.*truncated"):
        rsisod.train(root / "ships", config=config(), out=root / "run")
    assert not (root / "run").exists()


def test_a_coco_folder_gives_the_model_its_classes(root, config):
    result = rsisod.train(root / "ships", config=config(epochs=1), out=root / "run", device="cpu")
    channels = load_trained(result.out)[1].channels
    assert [(c.name, c.kind) for c in channels] == [("ship", "object"), ("contact", "contact")]


@pytest.mark.slow
def test_a_mixture_learns_each_class_and_parts_what_touches(root):
    data = {
        "ships": {"terms": "CC0", "absent": ["water"]},
        "ponds": {"masks": "water", "absent": ["ship"], "name": "Ponds", "terms": "MIT"},
    }
    network = {**TINY["network"], "drop_path": 0.0}
    detection = {"window": 96, "scales": [1], "min_score": 0.5}
    recipe = {
        **TINY,
        "network": network,
        "channels": CHANNELS,
        "data": data,
        "detection": detection,
    }
    (root / "mix.yaml").write_text(yaml.safe_dump({**recipe, "augmentation": {}, "epochs": 50}))
    result = rsisod.train(config=root / "mix.yaml", root=root, out=root / "run", device="cpu")
    assert min(result.scores["iou_ship"], result.scores["iou_water"]) > 0.8
    assert result.scores["iou_contact"] > 0.5
    info = load_trained(result.out)[1]
    assert info.window == 96
    assert info.provenance["sources"] == [
        {"name": "Ponds", "terms": "MIT"},
        {"name": "ships", "terms": "CC0"},
    ]
    found = rsisod.detect(
        root / "ships/images/10.png", model=result.out / "model.safetensors", window=64
    )
    assert found["class"].tolist() == ["ship", "ship"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("alnet-lite", {"backbone": "test_resnet", "width": 8}),
        ("smp:unet/tu-test_resnet", {}),
        pytest.param("fipgnet-lite", {}, marks=pytest.mark.slow),
    ],
)
def test_new_channels_keep_the_weights_of_those_with_their_names(name, options):
    had = Channel(), Channel("ship", "object")
    network = create_model(name, **options, out_channels=2).eval()
    for layer in network.output_layers():
        torch.nn.init.normal_(layer.weight)
    info = ModelInfo(architecture=name, options=options, channels=had, window=64, overlap=0)
    wanted = had[1], Channel("roof", "object"), Channel("contact", "contact")
    changed, info = with_channels(network, info, wanted)
    image = torch.rand(1, 3, 64, 64)
    with torch.no_grad():
        before, after = network(image)[0], changed.eval()(image)[0]
    torch.testing.assert_close(after[:2], before[[1, 0]], rtol=1e-3, atol=1e-3)
    assert after[2].sigmoid().max() < 0.05
    assert (info.channels, info.options["out_channels"]) == (wanted, 3)
