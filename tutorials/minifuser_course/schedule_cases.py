"""The test cases of the exercises in which a student writes a schedule."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import wraps
from random import Random
from typing import NamedTuple

import minifuser as mf
from minifuser.checks.verification import Verification
from minifuser.display.checks import first_mismatch
from minifuser.ir.types import Shape
from minifuser.loops.nest import Nest
from minifuser.schedules.choice import choose_schedule, plain, tuned
from minifuser.schedules.given import given_schedule
from minifuser_course.cases import function_of, numbers
from minifuser_course.counting import nest_of
from minifuser_course.exercise import Case, Solution, Wrong

RECIPES = (choose_schedule, plain, tuned)  # The compiler's own schedules are answers too.


class Limit(NamedTuple):
    what: str
    counted: int
    most: int | None = None
    least: int = 0


def counted_case(
    text: str, limits: Callable[[Nest], Iterable[Limit]], device: str = "cpu", **shapes: Shape
) -> Case:
    """Schedule the nest of an expression, and hold the result to some limits. Nothing is timed."""

    def check(solution: Solution) -> None:
        naive = nest_of(function_of(text, *shapes), *shapes.values(), device=device)
        if not (given := given_schedule(solution, naive)):
            raise Wrong("a nest", "NotImplemented")
        nest, _ = given
        for what, counted, most, least in limits(nest):
            if counted < least or (most is not None and counted > most):
                wanted = f"at least {least:,}" if counted < least else f"at most {most:,}"
                raise Wrong(f"{what}: {wanted}", f"{counted:,}, with these loops\n{nest}")

    return Case(f"the nest of {_described(text, shapes)}", check)


def running_case(part: str, random: Random, text: str, **shapes: Shape) -> Case:
    """Compile an expression with the solution in its place, and compare its kernel with NumPy."""
    arrays = [numbers(random, shape) for shape in shapes.values()]

    def check(solution: Solution) -> None:
        calls = []

        @wraps(solution)
        def noted(*args: object) -> object:
            calls.append(args)
            return solution(*args)

        options = mf.Options("cpu", replace={part: noted}, products="kernel")
        jitted = mf.jit(function_of(text, *shapes), options=options, strict=True)
        if found := Verification(jitted, *arrays).first_divergence:
            raise Wrong("NumPy's answer", f"a difference. {first_mismatch(found)}")
        if not calls:  # Then the right values say nothing about the solution.
            raise Wrong("a program that needs your function", "one that does not")

    return Case(f"the program {_described(text, shapes)}", check, is_whole_program=True)


def _described(text: str, shapes: dict[str, Shape]) -> str:
    return f"`{text}`, with " + ", ".join(f"{name}: f32{[*each]}" for name, each in shapes.items())
