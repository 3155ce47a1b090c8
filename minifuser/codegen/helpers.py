"""Find the helper functions that a kernel calls, and write each for the type it is called with.

In the files under cl/, a line such as `//: floor_divide iu` starts the helper for the given
kinds of dtype, or for a C type such as `double` or `float16`, or else for all. Several names may
share a helper, with commas between. A call of `floor_divide_int16` brings it in, with `$NAME` and
these holes filled:

    $T int16   $E int   $N 16   $S int16 (signed)   $U uint16 (unsigned)   $BITS 32
    $W uint16: unsigned and at least 32 bits, so that C's promotions cannot overflow
"""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from itertools import product

from minifuser.codegen.spelling import kind_of, type_names, vector_type
from minifuser.codegen.template import CodeTemplate

_HEADING = re.compile(r"^//: ([\w,]+) ?(\w*)\n", re.MULTILINE)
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


def replaces_op(op: str, scalar: str, lanes: int) -> bool:
    """A helper for a C type, and not a kind, stands in for the op table's own expression."""
    return (op, vector_type(scalar, lanes)) in _templates() or (op, scalar) in _templates()


@cache
def _helper(name: str, scalar: str, lanes: str) -> str | None:
    for served in (scalar + lanes, scalar, kind_of(scalar)):
        if template := _templates().get((name, served)):
            return template.format(type_names(scalar, int(lanes or 1)), NAME=name)
    return None


@cache
def _templates() -> dict[tuple[str, str], CodeTemplate]:
    templates: dict[tuple[str, str], CodeTemplate] = {}
    for file in (files("minifuser.codegen") / "cl").iterdir():
        _, *parts = _HEADING.split(file.read_text(encoding="utf-8"))
        for names, served, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            types = (served or "iuf") if set(served) <= set("iuf") else [served]
            templates |= dict.fromkeys(product(names.split(","), types), CodeTemplate(text.strip()))
    return templates
