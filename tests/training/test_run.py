"""Whole runs of a tiny ALNet on pale squares."""

import itertools
import json
import pickle
import shutil
import subprocess

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import rsisod
from rsisod.errors import InputError, OutputError, RsisodError
from rsisod.inference import load_runtime
from rsisod.models import create_model
from rsisod.models.file import load_trained
from rsisod.training import fit, losses, monitor, task
from rsisod.training.config import RECIPES
from rsisod.training.precision import has_fast_bfloat16
from rsisod.training.start import keep_statistics
from tests.training.runs import TINY, Messages, Stopped, command, history, weights


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["adamw", "muon"])
def test_a_run_learns_and_leaves_two_files_that_agree(train, squares, kind, device):
    result = train(
        changes={"optimizer": {**TINY["optimizer"], "kind": kind}}, epochs=25, device=device
    )
    assert result.scores["s_measure"] > 0.85
    assert [row["step"] for row in history(result.out)] == [str(3 * n) for n in range(1, 26)]
    image = np.asarray(Image.open(squares / "images" / "0.png")).transpose(2, 0, 1)[None]
    by_onnx, by_torch = (
        load_runtime(result.out / name, "cpu").predict(image.copy())
        for name in ("model.onnx", "model.safetensors")
    )
    np.testing.assert_allclose(by_onnx, by_torch, atol=1e-3)
    provenance = load_trained(result.out)[1].provenance
    assert provenance["samples"] == 450
    assert str(squares.parent) not in json.dumps(provenance)


def test_the_seed_decides_the_weights_and_the_workers_do_not(train):
    first = weights(train("a").out)
    assert torch.equal(weights(train("b", {"workers": 1}).out), first)
    assert not torch.equal(weights(train("c", seed=1).out), first)


@pytest.mark.parametrize(
    ("forks", "workers", "decoded"), [(True, 2, True), (False, 2, False), (False, 0, True)]
)
def test_workers_that_are_not_forked_get_no_decoded_pictures(
    train, monkeypatch, forks, workers, decoded
):
    def loader(stream, *_, multiprocessing_context, **__):
        assert multiprocessing_context == ("fork" if forks else None)
        assert (len(pickle.dumps(stream)) > 18 * 64 * 64 * 3) == decoded
        raise Stopped

    monkeypatch.setattr(fit, "FORKS", forks)
    monkeypatch.setattr(fit, "DataLoader", loader)
    with pytest.raises(Stopped):
        train(changes={"workers": workers, "cache_gb": 1})


def test_a_stopped_run_resumes_to_the_same_weights(train, squares, tmp_path):
    out = tmp_path / "stopped"
    with pytest.raises(Stopped):
        train("stopped", epochs=4, reporter=Messages("epoch 2"))
    assert not (out / "model.onnx").exists()
    rsisod.train(squares, out=out, resume=True, device="cpu")
    assert torch.equal(weights(out), weights(train(epochs=4).out))


def test_progress_shows_the_loss_and_begins_after_the_first_step(train, monkeypatch):
    monkeypatch.setattr(monitor, "_LOOK_SECONDS", -1)
    monkeypatch.setattr(monitor, "_REPORT_SECONDS", -1)
    said, shares = Messages(), []
    said.progress = lambda stage, done, total: shares.append(done / total)
    out = train(reporter=said).out
    assert sorted(set(shares)) == pytest.approx([n / 6 for n in range(1, 7)])
    assert [line.split(":")[0] for line in said.lines[1:4]] == ["step 1", "step 2", "epoch 1"]
    assert f"loss {float(history(out)[0]['loss']):.3f}" in said.lines[3]


def test_bfloat16_trains_nearly_as_float32_does(train):
    network = {"backbone": "test_efficientnet", "width": 16}
    plain, mixed = (
        float(history(train(str(on), {"network": network, "bfloat16": on}).out)[0]["loss"])
        for on in (False, True)
    )
    assert mixed == pytest.approx(plain, rel=0.1)
    assert (mixed != plain) == has_fast_bfloat16("cpu")


def test_resuming_a_finished_run_changes_nothing(train):
    before = weights(train().out)
    assert torch.equal(weights(train(resume=True).out), before)


def test_the_schedule_fits_the_time_given(train, monkeypatch):
    monkeypatch.setattr(task.SaliencyTask, "seconds", property(lambda self: 6.0 * self.global_step))
    out = train(max_time=1).out
    assert history(out)[-1]["step"] == "10"
    groups = torch.load(out / "last.ckpt")["optimizer_states"][0]["param_groups"]
    assert groups[0]["lr"] < 0.05 * groups[0]["peak"]


def test_an_earlier_run_is_kept(train):
    out = train().out
    before = weights(out)
    with pytest.raises(OutputError, match="--resume to go on, --overwrite"):
        train()
    with pytest.raises(InputError, match="has seed 0, not 1"):
        train(resume=True, seed=1)
    assert torch.equal(weights(out), before)
    assert not torch.equal(weights(train(seed=1, overwrite=True).out), before)
    assert len(history(out)) == 2


def test_a_run_resumes_by_its_own_recipe_after_an_upgrade(train, tmp_path, monkeypatch):
    out = train().out
    recipes = shutil.copytree(RECIPES, tmp_path / "recipes")
    (recipes / "alnet-lite.yaml").write_text("optimizer: {weight_decay: 0.5}")
    monkeypatch.setattr("rsisod.training.config.RECIPES", recipes)
    with pytest.raises(InputError, match="has batch_size 6, not 4"):
        train(changes={"batch_size": 4}, resume=True)
    train(resume=True, epochs=3)
    assert len(history(out)) == 3
    assert load_trained(out)[1].provenance["recipe"]["optimizer"]["weight_decay"] == 0.05


def fine_tune(squares, parent, out, **options):
    return rsisod.train(squares, model=parent, out=out, device="cpu", **{"epochs": 2, **options})


def statistics(folder, module="backbone"):
    state = load_trained(folder)[0].get_submodule(module).state_dict()
    return torch.cat([value for name, value in state.items() if ".running_" in name])


def test_fine_tuning_keeps_the_backbones_statistics_alone(train, squares, tmp_path):
    parent = train().out
    tuned = fine_tune(squares, parent, tmp_path / "tuned").out
    assert torch.equal(statistics(tuned), statistics(parent))
    assert not torch.equal(statistics(tuned, "integrate"), statistics(parent, "integrate"))
    before, after = (load_trained(run)[0].backbone.bn1.weight for run in (parent, tuned))
    assert not torch.equal(after, before)


def test_both_of_fipgnets_encoders_keep_their_statistics():
    with torch.device("meta"):
        network = create_model("fipgnet-lite").train()
    keep_statistics(network)
    assert not network.cnn.bn1.training
    assert network.decoder.top[0][1].training


def test_a_run_from_before_a_key_resumes_as_it_began(train, squares, tmp_path):
    parent, out, recipe = train().out, tmp_path / "tuned", tmp_path / "earlier.yaml"
    recipe.write_text("optimizer: {keep_statistics: false}")
    before = statistics(fine_tune(squares, parent, out, config=recipe).out)
    stored = yaml.safe_load((out / "config.yaml").read_text())
    del stored["optimizer"]["keep_statistics"]
    (out / "config.yaml").write_text(yaml.safe_dump(stored))
    fine_tune(squares, parent, out, epochs=3, resume=True)
    assert len(history(out)) == 3
    assert not torch.equal(statistics(out), before)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_refused_run_leaves_the_earlier_one_as_it_was(train, squares, tmp_path):
    out = train().out
    before = contents(out)
    for model in out, out / "model.onnx":
        with pytest.raises(OutputError, match="would replace its input"):
            rsisod.train(squares, model=model, out=out, overwrite=True)
    with pytest.raises(OutputError, match="would replace its input"):
        train(changes={"teacher": str(out)}, overwrite=True)
    with pytest.raises(InputError, match="no module 'stem'"):
        train(changes={"optimizer": {"frozen": ["stem"]}}, overwrite=True)
    moved = shutil.copytree(squares, tmp_path / "moved")
    shutil.copy(moved / "masks/1.png", moved / "masks/2.png")
    with pytest.raises(InputError, match="had other images, labels"):
        rsisod.train(moved, out=out, resume=True, device="cpu")
    assert contents(out) == before

    shutil.copy(squares / "masks/2.png", moved / "masks/2.png")
    rsisod.train(moved, out=out, resume=True, epochs=3, device="cpu")
    assert len(history(out)) == 3
    (out / "last.ckpt").unlink()
    with pytest.raises(OutputError, match="no checkpoint to resume from"):
        train(resume=True)


def test_a_users_own_files_in_the_folder_are_kept(squares, config, tmp_path):
    recipe = config().rename(tmp_path / "config.yaml")
    with pytest.raises(OutputError, match="would replace its input"):
        rsisod.train(squares, config=recipe, out=tmp_path, overwrite=True)
    recipe = recipe.rename(tmp_path / "mine.yaml")
    (tmp_path / "history.csv").write_text("mine")
    with pytest.raises(OutputError, match=r"history\.csv exists"):
        rsisod.train(squares, config=recipe, out=tmp_path)
    assert (tmp_path / "history.csv").read_text() == "mine"


@pytest.mark.slow
def test_a_quiet_run_prints_nothing_and_goes_to_the_models_folder(squares, config, tmp_path):
    recipe = config(model="smp:unet/tu-test_resnet", network={}, epochs=1)
    arguments = command("--dataset", squares, "--config", recipe, "--quiet")
    done = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (tmp_path / "runs/smp-unet-tu-test_resnet/model.onnx").exists()


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(train, tmp_path, monkeypatch):
    real, calls = losses.alnet_loss, itertools.count()
    monkeypatch.setattr(
        losses, "alnet_loss", lambda *a, **k: real(*a, **k) * (np.nan if next(calls) > 3 else 1)
    )
    with pytest.raises(RsisodError, match=r"NaN.*last good checkpoint"):
        train()
    checkpoint = torch.load(tmp_path / "run" / "last.ckpt")
    assert checkpoint["global_step"] == 3
    assert all(value.isfinite().all() for value in checkpoint["state_dict"].values())
    assert not (tmp_path / "run" / "model.onnx").exists()


def test_a_teacher_adds_to_the_loss_and_stays_out_of_the_model(train):
    teacher = train("teacher").out
    student = train("student", {"teacher": str(teacher)}).out
    assert float(history(student)[0]["loss"]) > float(history(teacher)[0]["loss"]) + 0.5
    assert weights(student).shape == weights(teacher).shape


def test_frozen_modules_keep_their_weights(train):
    def stem(folder):
        return load_trained(folder)[0].backbone.conv1[0].weight

    changes = {"optimizer": {"frozen": ["backbone.conv1"]}}
    assert torch.equal(stem(train("a", changes).out), stem(train("b", changes, epochs=1).out))
    with pytest.raises(InputError, match="no module 'stem'"):
        train("c", {"optimizer": {"frozen": ["stem"]}})


@pytest.mark.slow
def test_two_processes_share_each_step(squares, config, tmp_path):
    arguments = "--dataset", squares, "--config", config(batch_size=3), "--out", tmp_path / "run"
    done = subprocess.run(
        command(*arguments, "--devices", 2, "--json"), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    events = [json.loads(line)["event"] for line in done.stdout.splitlines()]
    assert events.index("result") == len(events) - 1
    assert [row["step"] for row in history(tmp_path / "run")] == ["3", "6"]
    assert load_trained(tmp_path / "run")[1].provenance["samples"] == 36


def test_a_missing_device_is_refused_before_anything_is_written(train, tmp_path):
    with pytest.raises(InputError, match=r"no such GPU|the run needs 99"):
        train(device="cuda", devices=99)
    assert not (tmp_path / "run").exists()
