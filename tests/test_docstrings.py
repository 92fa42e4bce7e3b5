"""The examples in the docstrings of the main public names run, and give what they show."""

import doctest

import pytest

import rsisod
from rsisod.models.metadata import Channel, Input, ModelInfo
from rsisod.options import ReadOptions
from rsisod.pipeline.prediction import Prediction

NAMES = [rsisod.Detector, rsisod.detect, rsisod.vectorize, rsisod.evaluate, rsisod.Reporter]
NAMES += [rsisod.InputError, Channel, Input, ModelInfo, ReadOptions, Prediction, rsisod.plot]
NAMES += [rsisod.outline]


@pytest.mark.parametrize("public", NAMES)
def test_the_example_runs(tmp_path, monkeypatch, sample_tiles, public):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sample_tiles").symlink_to(sample_tiles)
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public, extraglobs={"rsisod": rsisod}):
        runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0
