"""Find the helper functions that a kernel calls, and write each for the type it is called with.

In a .cl file, a line such as `//: floor_divide iu` starts the helper for the given kinds of dtype,
or for a C type such as `double` or `float16`, or else for all. Several names or C types may share
a helper, with commas between. A call of `floor_divide_int16` brings it in, with these holes filled:

    $NAME floor_divide   $OP divide (the last word)
    $T int16   $E int   $N 16   $S int16 (signed)   $U uint16 (unsigned)   $BITS 32
    $W uint16: unsigned and at least 32 bits, so that C's promotions cannot overflow
    and for a float:   $FRACTION 23 (bits)   $BIAS 127 (of the exponent)   $F f (ends a literal)

The helpers are in cl/. Unless the schedule is "plain", those in tuned/ go before them.
"""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from itertools import product

from minifuser.codegen.spelling import kind_of, type_names, vector_type
from minifuser.codegen.template import CodeTemplate
from minifuser.parts import cached_unless_replaced

_HEADING = re.compile(r"^//: ([\w,]+) ?([\w,]*)\n", re.MULTILINE)
_CALL = re.compile(r"\b(\w+)_(u?(?:char|short|int|long)|float|double)(\d*)\(")


@cached_unless_replaced  # Each new shape asks again about the same code.
def helpers_for(code: str, is_tuned: bool) -> tuple[str, ...]:
    """The definitions that `code` needs, each after those that it needs itself."""
    found: dict[str, str] = {}

    def visit(text: str, own_name: str = "") -> None:
        for call in _CALL.finditer(text):
            name = call[0]
            is_new = name != own_name and name not in found
            if is_new and (helper := _helper(is_tuned, *call.groups())):
                visit(helper, name)
                found[name] = helper

    visit(code)
    return tuple(found.values())


def replaces_op(op: str, scalar: str, lanes: int, is_tuned: bool) -> bool:
    """A helper for a C type, and not a kind, stands in for the op table's own expression."""
    templates = _templates(is_tuned)
    return (op, vector_type(scalar, lanes)) in templates or (op, scalar) in templates


@cached_unless_replaced
def _helper(is_tuned: bool, name: str, scalar: str, lanes: str) -> str | None:
    for served in (scalar + lanes, scalar, kind_of(scalar)):
        if template := _templates(is_tuned).get((name, served)):
            types = type_names(scalar, int(lanes or 1))
            return template.format(types, NAME=name, OP=name.rpartition("_")[2])
    return None


@cache
def _templates(is_tuned: bool) -> dict[tuple[str, str], CodeTemplate]:
    templates = dict(_templates(False)) if is_tuned else {}
    folder = files("minifuser.codegen") / ("tuned" if is_tuned else "cl")
    for file in (each for each in folder.iterdir() if each.name.endswith(".cl")):
        _, *parts = _HEADING.split(file.read_text(encoding="utf-8"))
        for names, served, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            types = (served or "iuf") if set(served) <= set("iuf") else served.split(",")
            templates |= dict.fromkeys(product(names.split(","), types), CodeTemplate(text.strip()))
    return templates
