"""The .mfz container: a zip of manifest.json, graph.ir, and the parameters as .npy files.

A file may come from anywhere. So every size is checked before anything is unpacked, nothing is
unpickled, and no member's name is ever used as a path.
"""

from __future__ import annotations

import hashlib
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import IO, Any, NamedTuple

import numpy as np

from minifuser.errors import FileFormatError
from minifuser.ir import TensorType
from minifuser.ir.parser import MAX_CHARACTERS
from minifuser.ir.types import DTYPE_NAMES, DTYPES, Array

VERSION = 1
MAX_UNPACKED_BYTES = 8 << 30
MAX_MANIFEST_BYTES = 4 << 20
_MOST_HEADER_BYTES = 4096  # Of a .npy file. NumPy writes 128 for all but the highest ranks.
_MANIFEST, _GRAPH = "manifest.json", "graph.ir"
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)
_UNREADABLE = (NotImplementedError, RuntimeError)  # Encrypted, or compressed in an unknown way.


class StoredProgram(NamedTuple):
    graph: str
    calling: dict[str, Any]  # How the arguments and the result map to it: see forms.py.


class Contents(NamedTuple):
    fields: dict[str, Any]
    parameters: Sequence[Array]
    program: StoredProgram | None
    is_as_saved: bool = True


def described(type: TensorType) -> dict[str, Any]:
    return {"sizes": list(type.shape), "dtype": DTYPE_NAMES[type.dtype]}


def pack(contents: Contents) -> bytes:
    members = {_GRAPH: contents.program.graph.encode()} if contents.program else {}
    for number, parameter in enumerate(contents.parameters):
        stream = io.BytesIO()
        np.save(stream, parameter, allow_pickle=False)
        members[_parameter_name(number)] = stream.getvalue()
    manifest = {
        "format": "minifuser",
        "version": VERSION,
        **contents.fields,
        "parameters": [described(TensorType.of(each)) for each in contents.parameters],
        "calling": contents.program and contents.program.calling,
    }
    manifest["sha256"] = _checksum(manifest, members)
    members = {_MANIFEST: json.dumps(manifest, indent=1).encode(), **members}
    _check_sizes({name: len(data) for name, data in members.items()})  # Or it would never load.

    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data)  # With no date, equal functions match.
    return stream.getvalue()


def unpack(file: IO[bytes]) -> Contents:
    try:
        with zipfile.ZipFile(file) as archive:
            return _unpack(archive)
    except (*_DAMAGE, *_UNREADABLE) as error:
        raise FileFormatError(f"it is truncated or damaged, or is no .mfz file ({error})") from None


def _unpack(archive: zipfile.ZipFile) -> Contents:
    sizes = {i.filename: i.file_size for i in archive.infolist() if not i.filename.endswith("/")}
    _check_sizes(sizes)
    if _MANIFEST not in sizes:
        raise FileFormatError(f"it is a zip, but holds no {_MANIFEST}")

    def read(name: str) -> bytes:
        with archive.open(name) as member:  # It stops at the size that was declared.
            return member.read(sizes[name] + 1)

    manifest = _read_manifest(read(_MANIFEST))
    types = {
        _parameter_name(number): TensorType.make(DTYPES[each["dtype"]], map(int, each["sizes"]))
        for number, each in enumerate(manifest["parameters"])
    }
    listed = [_GRAPH] * bool(manifest["calling"]) + list(types)
    for name in sorted(sizes.keys() ^ {_MANIFEST, *listed}):
        problem = "is missing" if name in listed else "is there, but the manifest does not list it"
        raise FileFormatError(f"{name[:80]!r} {problem}")
    for name, type in types.items():
        if not 0 < sizes[name] - type.nbytes <= _MOST_HEADER_BYTES:
            raise _disagreement(name, type, f"has {sizes[name]:,} bytes")

    members = {name: read(name) for name in listed}
    parameters = [_read_array(name, members[name], type) for name, type in types.items()]
    program = manifest["calling"] and StoredProgram(members[_GRAPH].decode(), manifest["calling"])
    return Contents(
        manifest, parameters, program, manifest["sha256"] == _checksum(manifest, members)
    )


def _parameter_name(number: int) -> str:
    return f"parameters/{number}.npy"


def _check_sizes(sizes: Mapping[str, int]) -> None:
    for what, size, limit in (
        ("its unpacked size", sum(sizes.values()), MAX_UNPACKED_BYTES),
        (f"the size of {_MANIFEST}", sizes.get(_MANIFEST, 0), MAX_MANIFEST_BYTES),
        (f"the size of {_GRAPH}", sizes.get(_GRAPH, 0), MAX_CHARACTERS),
    ):
        if size > limit:
            raise FileFormatError(f"{what} is {size:,} bytes, and the limit is {limit:,}")


def _read_manifest(data: bytes) -> dict[str, Any]:
    try:
        manifest = json.loads(data)
        if not isinstance(manifest, dict) or manifest.get("format") != "minifuser":
            raise FileFormatError(f"its {_MANIFEST} is not minifuser's")
        if isinstance(version := manifest.get("version"), int) and version > VERSION:
            raise FileFormatError(
                f"it has format version {version}, which is newer than {VERSION}; upgrade minifuser"
            )
        error = next(_validator().iter_errors(manifest), None)
    except ValueError as problem:
        raise FileFormatError(f"its {_MANIFEST} is not JSON: {problem}") from None
    except RecursionError:
        raise FileFormatError(f"its {_MANIFEST} is nested too deeply") from None
    if error:
        raise FileFormatError(
            f"in its {_MANIFEST}, at {error.json_path[:200]}: {error.message[:200]}"
        )
    return manifest


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator  # Slow to import, and only loading needs it.

    schema = files("minifuser.deploy.exported") / "manifest.schema.json"
    return Draft202012Validator(json.loads(schema.read_text("utf-8")))


def _read_array(name: str, data: bytes, type: TensorType) -> Array:
    """Its header is compared first, since NumPy would allocate whatever that says."""
    stream = io.BytesIO(data)
    try:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    except Exception as error:  # It parses Python, and has no one type of error.
        raise FileFormatError(f"{name} is not a .npy file ({error})") from None
    if (shape, dtype.newbyteorder("=")) != (type.shape, type.dtype):
        raise _disagreement(name, type, f"is {dtype} of shape {list(shape)}")
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False).astype(
        type.dtype, copy=False
    )


def _disagreement(name: str, type: TensorType, found: str) -> FileFormatError:
    claim = f"it says that {name} is {type.brief()}, but that {found}"
    return FileFormatError(f"the manifest disagrees with its arrays: {claim}")


def _checksum(manifest: Mapping[str, Any], members: Mapping[str, bytes]) -> str:
    """It shows an edit made by accident. It is no signature: anyone can work out a new one."""
    fields = {key: item for key, item in manifest.items() if key != "sha256"}
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode())
    for data in members.values():
        digest.update(data)
    return digest.hexdigest()
