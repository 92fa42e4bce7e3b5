"""What a run asks of the machine: a GPU that works, and an allocator that keeps memory."""

import platform

import numpy as np
import psutil
import pytest
import torch

from rsisod.errors import InputError
from rsisod.inference import devices
from rsisod.training.accelerator import choose_accelerator
from rsisod.training.allocator import keeping_freed_memory


@pytest.mark.skipif(torch.cuda.is_available(), reason="its kernels must fail")
def test_a_card_that_is_counted_but_runs_no_kernel_is_passed_over(monkeypatch):
    monkeypatch.setattr(devices, "installed_gpu", lambda: "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    name, description = choose_accelerator("auto", 1)
    assert name == "cpu"
    assert description.startswith("cpu, not on the GPU, because a trial there failed: ")
    with pytest.raises(InputError, match="--device cuda cannot be used, because a trial"):
        choose_accelerator("cuda", 1)


@pytest.mark.gpu
def test_a_card_that_works_is_taken():
    assert choose_accelerator("auto", 1) == ("cuda", "cuda")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_kept_during_a_run_and_returned_after_it():
    def resident_after_a_step():
        np.ones(200 * 2**20, np.uint8)
        return psutil.Process().memory_info().rss / 2**20

    with keeping_freed_memory():
        during = resident_after_a_step()
    assert resident_after_a_step() < during - 150
