"""From PROGRAM to a function or a graph."""

from __future__ import annotations

import difflib
import linecache
import re
import sys
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from minifuser import Graph, MinifuserError, load
from minifuser.files import new_module
from minifuser.frontend.python.ownership import is_users
from minifuser.ir.parser import MAX_CHARACTERS, parse_unchecked
from minifuser.pytorch.recognising import is_module
from minifuser.pytorch.script import printed_graph, script_module
from minifuser_tui.examples import example_module, example_names

_PYTORCH_NODE = re.compile(r"= (aten|prim)::")

# The user's own modules that their files have imported, each with its file.
neighbours: dict[str, Path] = {}


def split_program(program: str) -> tuple[str, str]:
    """Its file and its function. Either may be empty."""
    if program.lower().endswith((".py", ".ir", ".mfz")):
        return program, ""
    path, _, name = program.rpartition(":")
    return (path, name) if path.lower().endswith(".py") else ("", program)


def check_exists(program: str) -> None:
    path, _ = split_program(program)
    if path:
        _read_bytes(path, 0)
    elif program.startswith("-"):
        raise MinifuserError(f"there is no option {program}; --help lists them")
    elif program not in example_names():
        nearest = difflib.get_close_matches(program.lower(), example_names(), n=1, cutoff=0.5)
        hint = f"Did you mean {nearest[0]}?" if nearest else "`minifuser examples` lists them."
        raise MinifuserError(
            f"there is no example '{program}'. {hint} "
            "Your own is file.py:function, file.ir or file.mfz."
        )


def find_program(program: str, is_script: bool = False) -> tuple[Any, str, ModuleType | None]:
    """The function or graph, its name, and the module that it is in."""
    path, name = split_program(program)
    suffix, stem = Path(path).suffix.lower(), Path(path).stem
    if is_script and suffix != ".py":
        raise MinifuserError(f"--script takes file.py or file.py:function, not {program!r}")
    check_exists(program)
    linecache.checkcache()  # The explorer loads a file again when it is saved.
    if not path:
        module = example_module(program)
        return getattr(module, program), program, module
    if is_script:
        return _script_in_file(path, name), name or stem, None
    if suffix == ".mfz":
        function = load(path)
        return function._jitted, stem, None
    if suffix == ".ir":
        text = _read(path)
        is_pytorchs = _PYTORCH_NODE.search(text)
        return (
            printed_graph(text, path, {}) if is_pytorchs else parse_unchecked(text, path),
            stem,
            None,
        )
    return function_in_file(program)


def _script_in_file(path: str, name: str) -> Any:
    module = script_module(_read(path), path, {})
    if name and name not in module._functions:
        raise MinifuserError(
            f"{path} has no function '{name}'. It has: {', '.join(module._functions)}"
        )
    return module._functions[name] if name else module


def function_in_file(program: str) -> tuple[Any, str, ModuleType]:
    path, name = split_program(program)
    if not path:
        raise MinifuserError(f"expected file.py:function, but got {program!r}")
    try:
        module = _run_file(path)
    except (ModuleNotFoundError, NameError) as error:
        if error.name != "torch":
            raise
        raise MinifuserError(f"{path} needs PyTorch. If it is TorchScript, add --script") from None
    found: Any = module
    for part in name.split("."):  # Such as model.forward.
        found = getattr(found, part, None)
    if not callable(found) and not isinstance(found, Graph):
        functions = [
            key
            for key, item in vars(module).items()
            if is_module(item)
            or (callable(item) and getattr(item, "__module__", None) == module.__name__)
        ]
        problem = f"{path} has no function '{name}'" if name else f"name a function, as in {path}:f"
        raise MinifuserError(f"{problem}. It has: {', '.join(functions) or 'none'}")
    return found, name, module


def _read_bytes(path: str, count: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(count)
    except OSError as error:
        raise MinifuserError(f"cannot read {path}: {error.strerror}") from None


def _read(path: str) -> str:
    data = _read_bytes(path, MAX_CHARACTERS + 1)
    if len(data) > MAX_CHARACTERS:
        raise MinifuserError(f"cannot read {path}: it is over {MAX_CHARACTERS:,} bytes long")
    try:
        return decode_source(data)
    except (SyntaxError, UnicodeDecodeError):
        raise MinifuserError(f"cannot read {path}: it is not UTF-8 text; save it as that") from None


def _run_file(path: str) -> ModuleType:
    """Run it as an import would, with its folder on the path so that it finds its neighbours."""
    file = Path(path).resolve()
    code = compile(_read(path), str(file), "exec", dont_inherit=True)
    module = new_module(file.stem, file)
    if str(file.parent) not in sys.path:
        sys.path.insert(0, str(file.parent))

    while neighbours:  # They may have been edited too.
        sys.modules.pop(neighbours.popitem()[0], None)
    before, command_line = set(sys.modules), sys.argv
    sys.argv = [path]  # Our arguments are not for the file's own parser.
    try:
        exec(code, vars(module))
    finally:
        sys.argv = command_line
        found = (name for name in set(sys.modules) - before if _is_beside(name, file))
        neighbours.update({name: Path(str(sys.modules[name].__file__)) for name in found})
    return module


def _is_beside(name: str, file: Path) -> bool:
    names = getattr(sys.modules.get(name), "__dict__", {})
    is_near = file.parent in Path(names.get("__file__") or "").parents
    return is_near and is_users(names, home="") and not name.startswith("minifuser")
