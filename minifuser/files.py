"""The user's files: run one as a module, and write one so that a failure cannot damage it."""

from __future__ import annotations

import os
import secrets
import shutil
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from minifuser.errors import MinifuserError

FilePath = str | os.PathLike[str]


def new_module(name: str, file: Path) -> ModuleType:
    """An empty module to run a user's file in. Under its own name, random.py would hide another."""
    loader = SourceFileLoader(f"_user_{name}".replace(".", "_"), str(file))
    spec = spec_from_file_location(loader.name, file, loader=loader)
    assert spec is not None
    module = sys.modules[loader.name] = module_from_spec(spec)
    return module


def check_writable(path: FilePath) -> None:
    """Call it before slow work, so that a mistyped folder costs no wait."""
    target = Path(path).resolve()
    if target.is_dir():
        problem = "it is a folder"
    elif not target.parent.is_dir():
        problem = f"there is no folder {Path(path).parent}"
    elif not all(os.access(each, os.W_OK) for each in (target, target.parent) if each.exists()):
        problem = "permission denied"
    else:
        return
    raise MinifuserError(f"cannot write {path}: {problem}")


def write_whole(path: FilePath, content: bytes) -> None:
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        check_writable(path)
        if target.exists() and not target.is_file():  # A device or a pipe must not be replaced.
            target.write_bytes(content)
            return
        draft.write_bytes(content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise MinifuserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()
