"""Damaged and oversized input gives a result or a clear error of ours, and nothing else.

For a long run: FUZZ_PROGRAMS=5000 FUZZ_SEED=1 pytest tests/fuzz/test_readers.py
"""

import io
import os
import sys
import zipfile
from pathlib import Path
from random import Random

import pytest

import minifuser as mf
from fuzz.readers import READERS, damaged, try_reading
from processes import run_python

TRIES = 5 * int(os.environ.get("FUZZ_PROGRAMS", "60"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))


@pytest.mark.parametrize("reader", READERS)
def test_damaged_input(reader):
    read, samples = READERS[reader]
    random = Random(SEED)
    for sample in samples:
        read(sample)
    for _ in range(TRIES):
        try_reading(reader, damaged(random.choice(samples), random))


@pytest.mark.parametrize(
    ("reader", "old", "new"),
    [
        ("manifest", '"step": [\n       1', '"step": [\n       0'),
        (
            "manifest",
            '"kind": "output",\n       "index": 1',
            '"kind": "output",\n       "index": 0',
        ),
    ],
)
def test_what_long_runs_found(reader, old, new):
    read, (sample, *_) = READERS[reader]
    assert old in sample
    with pytest.raises(mf.MinifuserError):
        read(sample.replace(old, new))


def test_a_member_with_no_name():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("name", "")
    with pytest.raises(mf.MinifuserError, match="holds no manifest"):
        mf.Function.deserialize(data.getvalue().replace(b"name", b"\0ame"))


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_input_past_each_limit_is_refused_under_a_cap_on_memory():
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    script = f"import sys; sys.path.append({str(benchmarks)!r}); import bad_input"
    done = run_python(script, "print(len(bad_input.refusal_times()), len(bad_input.PAST_A_LIMIT))")
    refused, tried = done.stdout.split() or (done.stderr, "")
    assert refused == tried
