"""Look inside functions and objects without running any of their code.

Guards repeat these reads on every call, so a read must have no side effect.
"""

from __future__ import annotations

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import pairwise, repeat
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT
CONTAINER_BASES = (tuple, list, dict)  # What a class that can be watched may extend.
_ALWAYS_ABSENT = repeat(ABSENT)
_TupleField: Any = type(dis.Positions.lineno)


@dataclass(frozen=True)
class CodeFacts:
    global_names: tuple[str, ...]  # Those that it reads, inner functions included.
    outer_write: tuple[str, int] | None  # A global or nonlocal that it assigns, and the line.
    compares_identities: bool  # Whether it has an `is`, other than with None.
    catches: bool  # Whether it has a `try`.


@lru_cache(maxsize=1024)
def code_facts(code: CodeType) -> CodeFacts:
    names: dict[str, None] = {}
    write, compares, catches = None, False, False
    instructions = [*_instructions(code, set(code.co_freevars))]
    for (before, _), (after, _) in pairwise(instructions):
        is_none = before.opname == "LOAD_CONST" and before.argval is None
        # Each region of a split function starts with `x is __absent`, which is as safe as None.
        is_safe = is_none or "__absent" in str(before.argval)
        compares |= (after.opname == "IS_OP" and not is_safe) or after.argval in ("is_", "is_not")
        # This starts the code that runs after an error. For a `with`, that only calls `__exit__`.
        catches |= before.opname == "PUSH_EXC_INFO" and after.opname != "WITH_EXCEPT_START"
    for instruction, outer_cells in instructions:
        operation, name = instruction.opname, instruction.argval
        if operation in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            names[name] = None
        elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
            operation in ("STORE_DEREF", "DELETE_DEREF") and name in outer_cells
        ):
            line = instruction.positions.lineno if instruction.positions else None
            write = write or (name, line or code.co_firstlineno)
    return CodeFacts(tuple(names), write, compares, catches)


def _instructions(
    code: CodeType, outer_cells: set[str]
) -> Iterator[tuple[dis.Instruction, set[str]]]:
    for instruction in dis.get_instructions(code):
        yield instruction, outer_cells
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner, outer_cells & set(inner.co_freevars))


def read_environment(names: tuple[str, ...], function: FunctionType) -> tuple[Any, ...]:
    """Its globals of these names, its closure, its defaults and its keyword defaults."""
    found = [*map(function.__globals__.get, names, _ALWAYS_ABSENT)]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:
            found.append(ABSENT)
    return (*found, function.__defaults__, function.__kwdefaults__)


def read_attribute(name: str, owner: Any) -> tuple[Any, Any]:
    """The attribute as the object itself holds it, and as its class does. Either may be absent."""
    if isinstance(owner, type):
        return ABSENT, read_class_attribute(name, owner.__mro__)
    if isinstance(owner, ModuleType):
        return vars(owner).get(name, ABSENT), ABSENT
    inherited = read_class_attribute(name, type(owner).__mro__)
    # These have no place in the object's dict: a slot, a named tuple's field, and the dict itself.
    if isinstance(inherited, MemberDescriptorType | _TupleField) or name == "__dict__":
        return getattr(owner, name, ABSENT), ABSENT
    return getattr(owner, "__dict__", {}).get(name, ABSENT), inherited


def read_items(owner: Any) -> tuple[Any]:
    """As a plain tuple, list or dict. The owner's class extends one, and may override `items`."""
    if isinstance(owner, dict):
        return (dict(dict.items(owner)),)
    base: Any = list if isinstance(owner, list) else tuple
    return (base(base.__iter__(owner)),)


def read_class_attribute(name: str, classes: tuple[type, ...]) -> Any:
    for base in classes:
        if name in base.__dict__:
            return base.__dict__[name]
    return ABSENT
