"""What the two interpreters share: limits, the line that is running, and parameters on `self`."""

from __future__ import annotations

import hashlib
import linecache
import re
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from minifuser.errors import MinifuserError, ScriptError
from minifuser.frontend.operands import leaves_of
from minifuser.frontend.trace import current_trace, is_tracing
from minifuser.frontend.tracer import Tracer
from minifuser.ir import Origin
from minifuser.pytorch.aten.aliasing import start_run
from minifuser.pytorch.aten.tensors import DTYPE_CODES, as_tensor, is_tensor, numpy_call

MAX_CHARACTERS = 2_000_000
MAX_NESTING = 100  # Of expressions, blocks, or calls.
MAX_UNROLLED = 10_000  # Steps of one loop, times those of the loops around it.
MAX_WHILE_STEPS = 1_000  # Lower, because only running a `while` loop shows how long it is.
MAX_STEPS = 100_000  # Statements or nodes that one call may run, whatever repeats them.
MAX_TEXTS_KEPT = 500  # For showing their lines. An older one still has its line numbers.

_registered: deque[str] = deque()

Steps = Generator[int, None, None]

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ANNOTATED: dict[str, Any] = {
    "Tensor": np.ndarray | np.generic,
    "int": int,
    "float": float,
    "bool": bool,
}


def registered(text: str, file: str | None, kind: str) -> tuple[list[str], str]:
    """The lines of a text, and a file name under which origins and tracebacks can find them."""
    if not isinstance(text, str):
        raise ScriptError(f"expected the text of a {kind}, not {type(text).__name__}")
    if len(text) > MAX_CHARACTERS:
        raise ScriptError(f"{file or f'the {kind}'} is over {MAX_CHARACTERS:,} characters long")
    # A web page turns spaces into unbreakable ones, and a terminal adds codes for its colours.
    plain = _COLOUR.sub("", text).replace("\ufeff", "").replace("\xa0", " ")
    lines = re.split(r"\r\n?|\n", plain)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    file = file or f"<{kind} {digest}>"
    # With no time of modification, linecache never looks for the file, nor drops the entry.
    if file not in linecache.cache:
        _registered.append(file)
    while len(_registered) > MAX_TEXTS_KEPT:
        linecache.cache.pop(_registered.popleft(), None)
    linecache.cache[file] = (len(text), None, [f"{line}\n" for line in lines], file)
    return lines, file


def error_at(origin: Origin, problem: str) -> ScriptError:
    line = f"\n    {origin.text[:200]}" if origin.text else ""
    return ScriptError(f"{origin}: {problem}{line}")


def unsupported(found: Mapping[str, Sequence[Origin]]) -> ScriptError:
    """One error for them all, so that nobody has to find them one run at a time."""
    lines = []
    for name, origins in found.items():
        numbers = [str(line) for line in sorted({origin.line for origin in origins})]
        listed = ", ".join(numbers[:10]) + ", ..." * (len(numbers) > 10)
        lines.append(f"  {name}, on line{'s' * (len(numbers) > 1)} {listed}")
    file = str(next(iter(found.values()))[0]).rpartition(":")[0]
    return ScriptError("\n".join([f"{file} uses what is not supported:", *lines]))


class Run:
    """One call of a program, on arrays or on tracers."""

    def __init__(self) -> None:
        self._steps, self._unrolled, self._depth = 0, 1, 0
        start_run()

    @contextmanager
    def at(self, origin: Origin, doing: str = "") -> Iterator[None]:
        """Nodes made inside have this origin, and an error names it."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise error_at(origin, f"the program takes over {MAX_STEPS:,} steps once unrolled")
        try:
            with current_trace().at(origin) if is_tracing() else nullcontext():
                yield
        except MinifuserError:
            raise
        except RecursionError:
            raise error_at(origin, "the program is nested too deeply") from None
        except Exception as error:
            if is_tracing():  # It may be only the tracer's. Running on arrays will tell.
                raise
            raise error_at(origin, f"{doing}: {error}" if doing else str(error)) from error

    def counted(self, origin: Origin, count: int) -> Steps:
        """The steps of a `for` loop. One that is too long is refused before the first."""
        around = self._unrolled
        self._unrolled *= max(count, 1)
        if self._unrolled > MAX_UNROLLED:
            raise _too_long(origin, MAX_UNROLLED)
        try:
            yield from range(count)
        finally:
            self._unrolled = around

    def open_ended(self, origin: Origin) -> Steps:
        """The steps of a `while` loop, which has to stop asking for them."""
        yield from range(MAX_WHILE_STEPS)
        raise _too_long(origin, MAX_WHILE_STEPS)

    @contextmanager
    def calling(self, origin: Origin) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise error_at(origin, f"calls are nested over {MAX_NESTING} deep")
        with self.at(origin):
            yield
        self._depth -= 1


def _too_long(origin: Origin, limit: int) -> ScriptError:
    return error_at(origin, f"loops are unrolled, and this one makes over {limit:,} steps")


def name_value(item: Any, name: str) -> None:
    """Let the graph call a new value what the program does."""
    if isinstance(item, Tracer) and not name.isdigit():
        trace = current_trace()
        if item.value in trace.producers:
            trace.debug_names.setdefault(item.value, name)


def as_argument(item: Any, annotation: str, name: str, origin: Origin) -> Any:
    """Check what a caller gave, where the program says what it must be."""
    kind = item.__class__.__name__
    if annotation in ("float", "int", "bool") and isinstance(item, np.generic):
        item = item.item()
    if annotation == "float" and isinstance(item, int | float) and not is_tensor(item):
        return numpy_call(float, item)
    if not isinstance(item, _ANNOTATED.get(annotation, object)):
        wanted = "a NumPy array" if annotation == "Tensor" else f"of type {annotation}"
        raise error_at(origin, f"{name} must be {wanted}, not {kind}")
    for leaf in leaves_of(item):
        if is_tensor(leaf) and leaf.dtype.name not in DTYPE_CODES:
            raise error_at(origin, f"{name} has the dtype {leaf.dtype}, which is not supported")
        if not (is_tensor(leaf) or leaf is None or isinstance(leaf, int | float | str)):
            found = leaf.__class__.__name__
            raise error_at(origin, f"{name} must be NumPy arrays or numbers, not {found}")
    return as_tensor(item) if is_tensor(item) else item


@dataclass(frozen=True)
class Self:
    """A module, or a part of one. Parameters are named as in a `state_dict`: `fc.weight`."""

    parameters: Mapping[str, Any]
    path: str = ""

    def part(self, name: str) -> Self:
        return Self(self.parameters, f"{self.path}{name}.")

    def attribute(self, name: str, origin: Origin) -> Any:
        path = self.path + name
        if path in self.parameters:
            return as_argument(self.parameters[path], "", f"self.{path}", origin)
        if any(key.startswith(f"{path}.") for key in self.parameters):
            return self.part(name)
        if name == "training":
            return False
        given = ", ".join(self.parameters) or "none"
        raise error_at(
            origin, f"no parameter '{path}' was given for self. Those given are: {given}"
        )
