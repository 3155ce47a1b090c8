"""Run every step of a compilation, and name the first that parts from NumPy.

Each step's graph runs in the interpreter, and is compared with the plain function. Each kernel runs
on the device, and is compared with its own subgraph on the same inputs. Last, the whole program
runs as `jit` runs it. schedules.py goes on to the steps inside a kernel.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np

from minifuser.autodiff.backward import expand_gradients
from minifuser.checks.differences import Difference
from minifuser.checks.tolerance import Tolerance
from minifuser.checks.trials import Trial, try_kernels
from minifuser.errors import MinifuserError
from minifuser.frontend.results import rebuild
from minifuser.ir import Graph, Node
from minifuser.ir.memory import aligned, copy_in_layout
from minifuser.ir.symbol import FUSION_GROUP
from minifuser.ops.interpreter import ResultTypeChanged, run_graph, run_node
from minifuser.ops.table import has_gradients
from minifuser.passes.steps import Step
from minifuser.runtime.jitted import as_jitted
from minifuser.runtime.opencl.arithmetic import Arithmetic
from minifuser.runtime.opencl.devices import Device, arithmetic_of

Named = dict[str, Any]

SAMPLED = 6  # How many elements of a value `samples` shows.
NO_DEVICE = "there is no OpenCL device to run on; `minifuser doctor` says why"


@dataclass(frozen=True)
class Check:
    subject: str  # A pass's name, "kernel 0", "kernel 0, step 1 (tasks)", "whole program".
    differences: tuple[Difference, ...]
    why_not_run: str = ""  # Only a step of a schedule may be left out. It has then not failed.

    @property
    def passed(self) -> bool:
        return not any(each.mismatches for each in self.differences)

    @property
    def worst(self) -> Difference:
        """That of the array which is most in error."""
        return max(
            self.differences,
            key=lambda each: (each.mismatches > 0, each.ulps),
            default=Difference("nothing", 0),
        )

    def largest(self, measure: str) -> float:
        """The largest "absolute", "relative" or "ulps" error in any array."""
        return max((getattr(each, measure) for each in self.differences), default=0.0)


class Verification:
    """One call, compiled. Each check runs when it is first asked for, and no argument changes."""

    def __init__(self, program: Any, /, *args: Any, **kwargs: Any) -> None:
        jitted, args = as_jitted(program, args)
        self.function = jitted.__wrapped__
        self._plain = partial(self.function, *args, **kwargs)
        self._entry, self._objects = jitted._specialised(args, kwargs)
        self.compilation = self._entry.compilation

    @property
    def can_launch(self) -> bool:
        return self._entry.plan is not None and self._entry.plan.problem is None

    @property
    def device(self) -> Device | None:
        """The one that the kernels run on, if there are both."""
        launchers = self._entry.plan.launchers.values() if self._entry.plan else ()
        return next((launcher.device for launcher in launchers), None)

    @cached_property
    def steps(self) -> tuple[Check, ...]:
        checks: list[Check] = []
        before = None
        for step in self.compilation.steps:
            is_unchanged = before == (step.graph.nodes, step.graph.outputs)
            found = checks[-1].differences if is_unchanged else self._interpreted(step.graph)
            checks.append(Check(step.name, found))
            before = (step.graph.nodes, step.graph.outputs)
        return tuple(checks)

    @cached_property
    def kernels(self) -> tuple[Check, ...]:
        """Empty if there is no device."""
        plan = self._entry.plan
        if plan is None or not self.can_launch:
            return ()

        def check(trial: Trial) -> tuple[Difference, ...]:
            return trial.differences(plan.launchers[trial.kernel.group].run)

        found = try_kernels(plan.graph, self.inputs, self.compilation.kernels, check, self.device)
        return tuple(Check(f"kernel {number}", each) for number, each in enumerate(found))

    @cached_property
    def results(self) -> Named:
        """What the compiled program returns, and the arguments that it changes, as they end up."""
        plan = self._entry.plan
        assert plan is not None
        inputs = zip(plan.graph.inputs, self.inputs, strict=True)
        spared = [copy_in_layout(x, v.type) if v in plan.overwriters else x for v, x in inputs]
        return self._named(plan.run(spared))

    @cached_property
    def whole(self) -> Check:
        try:
            tolerance = self._tolerance_for(arithmetic_of(self.device))
            return Check("whole program", tolerance.compare(self.results, self._expected))
        except ResultTypeChanged as change:
            problem = f"{change}, so `jit` runs this call as plain NumPy"
            return Check("whole program", (Difference("result", 1, problem=problem),))

    @property
    def checks(self) -> tuple[Check, ...]:
        return (*self.steps, *self.kernels, *([self.whole] if self.can_launch else []))

    @property
    def first_divergence(self) -> Check | None:
        return next((check for check in self.checks if not check.passed), None)

    @cached_property
    def inputs(self) -> list[Any]:
        """The data for the inputs of every step's graph."""
        if self._entry.program is None:
            raise MinifuserError(
                f"{self.compilation.name} is not compiled, so has nothing to check"
            )
        given = (aligned(self._objects[slot]) for slot in self._entry.program.input_slots)
        return [np.asarray(x) if isinstance(x, np.ndarray | np.generic) else x for x in given]

    def samples(self, step: Step) -> dict[str, str]:
        """The first few elements of each value of a step's graph, by its name."""
        found = {v.name: _first_few(x) for v, x in zip(step.graph.inputs, self.inputs, strict=True)}

        def run(node: Node, operands: Sequence[Any]) -> list[Any]:
            if node.kind is FUSION_GROUP:
                return run_graph(node.subgraph, operands, run)
            results = run_node(node, operands)
            found.update(zip((v.name for v in node.outputs), map(_first_few, results), strict=True))
            return results

        run_graph(step.graph, self.inputs, run)
        return found

    def _interpreted(self, graph: Graph) -> tuple[Difference, ...]:
        try:
            return self._tolerance.compare(
                self._named(run_graph(graph, self.inputs)), self._expected
            )
        except ResultTypeChanged as change:  # Wrong data, from a wrong pass, can change a shape.
            return (Difference("result", 1, problem=str(change)),)

    @cached_property
    def _expected(self) -> list[Any]:
        updated = [self._objects[slot] for slot in self._updates()]
        with put_back(updated), np.errstate(all="ignore"):
            returned = [leaf for _, leaf in named_arrays("", self._plain())]
            return [np.array(each) for each in (*returned, *updated)]

    @cached_property
    def _tolerance(self) -> Tolerance:
        """For the interpreter."""
        return self._tolerance_for(Arithmetic())

    def _tolerance_for(self, arithmetic: Arithmetic) -> Tolerance:
        traced = self.compilation.steps[0].graph
        traced = expand_gradients(traced) if has_gradients(traced) else traced
        return Tolerance(
            traced, self.inputs, arithmetic, lambda outputs: [*self._named(outputs).values()]
        )

    def _updates(self) -> dict[int, int]:
        assert self._entry.program is not None
        return self._entry.program.updates

    def _named(self, outputs: list[Any]) -> Named:
        """From a graph's outputs to the arrays that the caller would see."""
        program = self._entry.program
        assert program is not None
        objects, updated = list(self._objects), {}
        names = dict(zip(program.input_slots, program.graph.inputs, strict=True))
        for slot, output in program.updates.items():
            objects[slot] = outputs[output]
            updated[names[slot].name if slot in names else f"array {slot}"] = outputs[output]
        returned = dict(named_arrays("result", rebuild(program.result, outputs, objects)))
        return returned | {f"{name} (updated)": array for name, array in updated.items()}


@contextmanager
def put_back(arrays: Sequence[Any]) -> Iterator[None]:
    """Undo whatever is done to these arrays inside."""
    originals = [array.copy() for array in arrays]
    try:
        yield
    finally:
        for array, original in zip(arrays, originals, strict=True):
            array[...] = original


def _first_few(data: Any) -> str:
    array = np.asarray(data)
    shown = (f"{x:.4g}" if array.dtype.kind in "fc" else str(x) for x in array.flat[:SAMPLED])
    return ", ".join(shown) + ", …" * (array.size > SAMPLED) or "none"


def named_arrays(name: str, item: Any, _around: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The arrays and numbers in a result, each with the way to it."""
    if isinstance(item, np.ndarray | np.generic | float | complex) or type(item) is int:
        yield name, item
    elif isinstance(item, dict | tuple | list):
        for key, each in item.items() if isinstance(item, dict) else enumerate(item):
            yield from named_arrays(f"{name}[{key!r}]", each, _around)
    elif not callable(item) and not isinstance(item, ModuleType | Enum):
        state = object.__getstate__(item)  # Its attributes, or those and its slots.
        for fields in state if isinstance(state, tuple) else (state,):
            for key, each in dict(fields or {}).items():
                if id(each) not in _around:
                    yield from named_arrays(f"{name}.{key}", each, (*_around, id(item)))
