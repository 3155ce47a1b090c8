"""Write out the helper functions that a kernel calls, each for the type that it is called with.

In a file of cl/, a line such as `//: floor_divide iu` starts the helper for the given kinds of
dtype, or for a C type such as `double` or `float16`, or else for all. Several names or C types may
share a helper, with commas between. `floor_divide_int16` is that helper with these holes filled:

    $NAME floor_divide   $OP divide (the last word)
    $T int16   $E int   $N 16   $S int16 (signed)   $U uint16 (unsigned)   $BITS 32
    $W uint16: unsigned and at least 32 bits, so that C's promotions cannot overflow
    and for a float:   $FRACTION 23 (bits)   $BIAS 127 (of the exponent)   $F f (ends a literal)

With `own_functions`, those of functions.cl go before any others of their name.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import product

from minifuser.codegen.spelling import kind_of, type_names, vector_type
from minifuser.codegen.template import CodeTemplate, TemplateEnv
from minifuser.parts import cached_unless_replaced

_HEADING = re.compile(r"^//: ([\w,]+) ?([\w,]*)\n", re.MULTILINE)
_CALL = re.compile(r"([\w${}]*_[\w${}]*)\(")
_HELPER_NAME = re.compile(r"(\w+)_(u?(?:char|short|int|long)|float|double)(\d*)")


def definitions(names: Iterable[str], own_functions: bool) -> list[str]:
    """Those of the named functions that are helpers, each after those that it calls itself."""
    found: dict[str, str] = {}

    def visit(name: str) -> None:
        if name not in found and (helper := _helper(name, own_functions)):
            text, calls = helper
            for called in calls:
                visit(called)
            found[name] = text

    for name in names:
        visit(name)
    return list(found.values())


def calls_in(hand_written: str, holes: TemplateEnv) -> tuple[str, ...]:
    """The functions that a template calls: `maximum_$T(` may be a call of `maximum_float16`."""
    return tuple(CodeTemplate(name).format(holes) for name in _CALL.findall(hand_written))


def replaces_op(op: str, scalar: str, lanes: int, own_functions: bool) -> bool:
    """A helper for a C type, and not a kind, stands in for the op table's own expression."""
    templates = _templates(own_functions)
    return (op, vector_type(scalar, lanes)) in templates or (op, scalar) in templates


@cached_unless_replaced
def _helper(full_name: str, own_functions: bool) -> tuple[str, list[str]] | None:
    """Its text, and the other functions that it calls."""
    if not (match := _HELPER_NAME.fullmatch(full_name)):
        return None
    name, scalar, lanes = match.groups()
    holes = TemplateEnv(type_names(scalar, int(lanes or 1)), NAME=name, OP=name.split("_")[-1])
    for served in (scalar + lanes, scalar, kind_of(scalar)):
        if template := _templates(own_functions).get((name, served)):
            calls = [each for each in calls_in(template.text, holes) if each != full_name]
            return template.format(holes), calls
    return None


@cache
def _templates(own_functions: bool) -> dict[tuple[str, str], CodeTemplate]:
    templates: dict[tuple[str, str], CodeTemplate] = {}
    for stem in ("arithmetic", "memory", "hints", "workarounds", *["functions"] * own_functions):
        file = files("minifuser.codegen") / "cl" / f"{stem}.cl"
        _, *parts = _HEADING.split(file.read_text(encoding="utf-8"))
        for names, served, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            types = (served or "iuf") if set(served) <= set("iuf") else served.split(",")
            templates |= dict.fromkeys(product(names.split(","), types), CodeTemplate(text.strip()))
    return templates
