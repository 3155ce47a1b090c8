"""Ask what the compiler does with a call, without running it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from minifuser.compile import Compilation
from minifuser.display.text import format_report
from minifuser.passes.steps import Step
from minifuser.pytorch.recognising import has_tensors, is_module, with_arrays
from minifuser.pytorch.script import Scripted
from minifuser.runtime.jitted import Jitted, as_jitted
from minifuser.runtime.survey import survey

# A `Compilation` prints as its report. It cannot say so itself, because display/ imports it.
Compilation.__repr__ = format_report  # type: ignore[method-assign, assignment]


def explain(program: Any, /, *args: Any, **kwargs: Any) -> Compilation:
    """Compile `program` for these arguments, and return the record of how.

    `program` is a function, a jitted one (which brings its options), a `Graph`, a script, a static
    module or an exported function. No kernel is built, and no argument changes.
    No device is needed.

    It may also be a PyTorch module, or a function that is given tensors. That is run once, on
    copies of the tensors, to find the graphs that `torch.compile` would hand over.
    """
    jitted, args = as_jitted(program, args)
    is_plain_function = jitted.__wrapped__ is program
    if is_module(jitted.__wrapped__) or (is_plain_function and has_tensors((args, kwargs))):
        from minifuser.pytorch.dynamo.survey import survey_model

        return survey_model(jitted, args, kwargs).compilation
    if isinstance(program, Scripted):
        args, kwargs = with_arrays((args, kwargs))
    compilation = survey(jitted, args, kwargs).compilation
    if not (compilation.regions and compilation.fallback and compilation.fallback._is_choice):
        return compilation
    strict = Jitted(jitted, jitted._device, True, jitted._options)
    unsplit = cache(lambda: survey(strict, args, kwargs).compilation)
    return replace(compilation, steps=_LazySteps(unsplit), _unsplit=unsplit)


@dataclass(frozen=True)
class _LazySteps(Sequence[Step]):
    """A function that is split only for speed also has one graph, which can take seconds."""

    compile: Callable[[], Compilation]

    def __len__(self) -> int:
        return len(self.compile().steps)

    def __getitem__(self, index: Any) -> Any:
        return self.compile().steps[index]
