"""A .mfz file opens in every later release, and a bad one says what is wrong with it."""

import io
import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, counting
from minifuser.deploy.exported import mfz

VERSION_1 = Path(__file__).parents[1] / "runtime" / "files" / "version_1.mfz"
WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)


def stored(x, state, rate, steps):
    """What version_1.mfz was exported from."""
    y = x @ WEIGHTS
    for _ in range(steps):
        y = np.sort(-y * rate, axis=0)
    state["total"] += y.sum(0)
    return {"y": y, "first": y[0], "largest": y.max(), "label": "stored"}


def arguments():
    return np.arange(6, dtype="f4").reshape(2, 3), {"total": np.ones(4, "f4")}, 0.5, 2


@pytest.mark.kernel
def test_a_file_of_version_1_still_runs():
    ours, theirs = arguments(), arguments()
    with counting() as grown:
        assert_same((mf.load(VERSION_1)(*ours), ours), (stored(*theirs), theirs))
    assert grown.launches and not grown.fallbacks


def rezipped(change):
    with zipfile.ZipFile(VERSION_1) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    members["manifest.json"] = manifest
    change(manifest, members)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, json.dumps(data) if data is manifest else data)
    return stream.getvalue()


def in_graph(old, new):
    return lambda _, members: members.update({"graph.ir": members["graph.ir"].replace(old, new)})


def member(name, data):
    return lambda _, members: members.update({name: data})


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


FIRST = "parameters/0.npy"
CHANGES = {
    "newer than 1; upgrade": lambda manifest, _: manifest.update(version=2, more=1),
    "not minifuser's": lambda manifest, _: manifest.update(format="other"),
    "holds no manifest.json": lambda _, members: members.pop("manifest.json"),
    "is not JSON": member("manifest.json", b"{"),
    "nested too deeply": member("manifest.json", b"[" * 100_000),
    r"at \$.inputs\[0\].sizes\[0\]": lambda manifest, _: manifest["inputs"][0].update(sizes=[-1]),
    "'graph.ir' is missing": lambda _, members: members.pop("graph.ir"),
    "manifest does not list it": member("../evil.py", b""),
    "disagrees with the graph about its inputs": lambda m, _: m["inputs"][0].update(dtype="f64"),
    r"disagrees with its arrays.*f32\[4,3\]": lambda m, _: m["parameters"][0].update(sizes=[4, 3]),
    "disagrees with its arrays.*bytes": member(FIRST, bytes(10**7)),
    "disagrees with its arrays.*object": member(FIRST, npy(np.zeros((3, 4), object))),
    "is not a .npy file": member(FIRST, bytes(176)),
    "no op 'numpy::save'": in_graph(b"numpy::sort", b"numpy::save"),
    "needs the attribute 'function'": in_graph(b"numpy::sort", b"user::sort"),
    "neither a literal": in_graph(b"axis=0", b"axis=open('x')"),
    "makes no sense": lambda manifest, _: manifest["calling"]["updates"][0].update(output=99),
    "been altered": in_graph(b"= neg(", b"= abs("),
    "altered: its checksum": member(FIRST, npy(WEIGHTS + 1)),
    "checksum does not match": lambda manifest, _: manifest.update(name="other"),
    "size of graph.ir .* the limit is": member("graph.ir", b" " * 17_000_000),
    "size of manifest.json .* the limit is": member("manifest.json", b" " * 5_000_000),
}


@pytest.mark.parametrize("message", CHANGES)
def test_a_changed_file_says_what_is_wrong(message):
    with pytest.raises(mf.MinifuserError, match=f"cannot load .*{message}"):
        mf.Function.deserialize(rezipped(CHANGES[message]))


def test_zipping_it_again_is_no_change():
    assert mf.Function.deserialize(rezipped(lambda *_: None)) == mf.load(VERSION_1)


def test_the_unpacked_size_is_limited_before_anything_is_unpacked(monkeypatch):
    monkeypatch.setattr(mfz, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(mf.MinifuserError, match="unpacked size"):
        mf.load(VERSION_1)


def test_every_truncation_is_an_error_and_no_damage_goes_unseen():
    data, original, chooser = VERSION_1.read_bytes(), mf.load(VERSION_1), random.Random(0)
    for length in range(0, len(data), 97):
        with pytest.raises(mf.MinifuserError, match="truncated or damaged"):
            mf.Function.deserialize(data[:length])
    refused = 0
    for place in [*range(60), *range(len(data) - 260, len(data)), *range(60, len(data), 37)]:
        damaged = bytearray(data)
        damaged[place] ^= chooser.randrange(1, 256)
        try:
            assert mf.Function.deserialize(bytes(damaged)) == original  # A date, say.
        except mf.MinifuserError:
            refused += 1
    assert refused > 200


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    function, path = mf.load(VERSION_1), tmp_path / "f.mfz"
    path.write_text("old")

    def full_disk(self, data):
        with open(self, "wb") as file:
            file.write(data[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(mf.MinifuserError, match="No space left"):
        function.save(path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_missing_file():
    with pytest.raises(mf.MinifuserError, match=r"cannot read nowhere\.mfz: No such file"):
        mf.load("nowhere.mfz")
