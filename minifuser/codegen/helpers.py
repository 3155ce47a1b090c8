"""Find the helper functions that a kernel calls, and write each for the type it is called with.

In the files under cl/, a line such as `//: floor_divide iu` starts the helper for the given
kinds of dtype, or for one type such as `float16`, or else for all. A call of `floor_divide_int16`
brings it in, with these holes filled:

    $T int16   $E int   $N 16   $S int16 (signed)   $U uint16 (unsigned)   $BITS 32
    $W uint16: unsigned and at least 32 bits, so that C's promotions cannot overflow
"""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files

from minifuser.codegen.spelling import kind_of, type_names
from minifuser.codegen.template import CodeTemplate

_HEADING = re.compile(r"^//: (\w+) ?(\w*)\n", re.MULTILINE)
_CALL = re.compile(r"\b(\w+)_(u?(?:char|short|int|long)|float|double)(\d*)\(")


def helpers_for(code: str) -> list[str]:
    """The definitions that `code` needs, each after those that it needs itself."""
    found: dict[str, str] = {}

    def visit(text: str, own_name: str = "") -> None:
        for call in _CALL.finditer(text):
            name = call[0]
            if name != own_name and name not in found and (helper := _helper(*call.groups())):
                visit(helper, name)
                found[name] = helper

    visit(code)
    return list(found.values())


def is_tuned(op: str, type: str) -> bool:
    """Whether a helper for just this type stands in for the op's own expression."""
    return (op, type) in _templates()


@cache
def _helper(name: str, scalar: str, lanes: str) -> str | None:
    template = _templates().get((name, scalar + lanes)) or _templates().get((name, kind_of(scalar)))
    return template.format(type_names(scalar, int(lanes or 1))) if template else None


@cache
def _templates() -> dict[tuple[str, str], CodeTemplate]:
    templates = {}
    for file in (files("minifuser.codegen") / "cl").iterdir():
        _, *parts = _HEADING.split(file.read_text(encoding="utf-8"))
        for name, kinds, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            for kind in (kinds or "iuf") if set(kinds) <= set("iuf") else [kinds]:
                templates[name, kind] = CodeTemplate(text.strip())
    return templates
