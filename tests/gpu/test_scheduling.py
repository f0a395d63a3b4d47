"""Kernels in a GPU's shapes, which Vulkan runs without a GPU."""

import re
from pathlib import Path

import pytest
import torch

import volfluid as vf
from volfluid.core import runtime
from volfluid.core.runtime import Cost, Ints, kernel, schedule, span, tasks


@kernel
def _owners(groups: int, size: int, out: Ints) -> None:
    schedule(Cost.ROW)
    for task in range(tasks(groups, size)):
        group, first, end = span(task, size)
        for item in range(first, end):
            out[group * size + item] += task + 1


@pytest.mark.kernels
def test_a_gpu_has_a_thread_for_each_item_and_the_cpu_one_for_each_row(kernels):
    _owners(5, 77, out := torch.zeros(5 * 77, dtype=torch.int32))
    each = 1 if kernels.mode in ("vulkan", "cuda") else 77
    assert out.tolist() == [item // each + 1 for item in range(5 * 77)]


def test_only_the_runtime_names_a_block_size():
    paths = Path(vf.__file__).parent.rglob("*.py")
    naming = [p.name for p in paths if re.search("loop_config|block_dim", p.read_text("utf-8"))]
    assert naming == ["scheduling.py"]


@pytest.mark.kernels(against_cpu=True)
@pytest.mark.usefixtures("egl")
def test_a_whole_comparison_gets_the_cpus_scores(kernels, tmp_path):
    overrides = {"fluid.spacing": 0.06, "time.duration": 0.1, "render.samples": 16}
    overrides |= {"render.noise": 0}

    def compare(name):
        return vf.compare(
            "dam_break", tmp_path / name, size=(80, 45), overrides=overrides, device="cpu"
        )

    ours = compare("ours")
    runtime.save_kernels()  # from here on the tensors choose the device
    try:
        expected = compare("cpu")
    finally:
        kernels.start()
    # Rounding sends a few of the 3,600 pixels' rays another way, and moves no score by 2 %.
    for method, scores in expected["methods"].items():
        keys = "psnr", "ssim", "flip", "liquid_flip", "iou"
        found = [ours["methods"][method][key] for key in keys]
        assert found == pytest.approx([scores[key] for key in keys], rel=0.02), method
    for found, mesh in zip(ours["meshes"]["frames"], expected["meshes"]["frames"], strict=True):
        assert found == pytest.approx(mesh, rel=0.02)
