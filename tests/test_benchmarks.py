"""The benchmarks reach into private names, so a rename can break them. Nothing here is timed."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = sorted(path.stem for path in Path(__file__).parents[1].glob("benchmarks/*.py"))
EXTRAS = {"with_dask": "distributed", "hand_written": "numba"}
EXTRAS |= dict.fromkeys(["pytorch_models", "with_pytorch"], "torch")


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_benchmark_imports_and_says_what_it_is(name):
    if name in EXTRAS:
        pytest.importorskip(EXTRAS[name])
    assert importlib.import_module(name).__doc__


def test_no_two_workloads_share_a_name_and_each_group_gets_its_own_mean():
    groups, results = map(importlib.import_module, ("groups", "results"))
    assert len(groups.BY_NAME) == sum(map(len, groups.GROUPS.values()))
    times = {"attention": 2, "classifier": 8, "diffusion": 1}
    rows = [results.Row(name, {"Intel": 1, "NumPy": times[name], "SDPA": 0.1}) for name in times]
    means = re.findall(r"mean, (\w+)\*\*[ |]*\*\*([\d.]+)", results.table(rows))
    assert means == [("products", "4.00"), ("others", "1.00")]


@pytest.mark.slow
def test_each_trick_can_be_switched_off_with_the_same_result():
    tricks = importlib.import_module("tricks")
    for number, (_, names, _) in enumerate(tricks.TRICKS):
        without, tuned = tricks.without_and_with(number, names[0])
        np.testing.assert_allclose(without(), tuned(), rtol=1e-4, atol=1e-5)
