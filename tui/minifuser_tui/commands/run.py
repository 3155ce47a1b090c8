"""`minifuser run`."""

from __future__ import annotations

import io
import re
import textwrap
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import typer
from rich.text import Text

from minifuser import FallbackWarning, MinifuserError, explain
from minifuser.checks.schedules import check_schedules
from minifuser.checks.verification import Check, Verification, named_arrays
from minifuser.display.checks import CHECK_HEADINGS, ERROR_NOTE, check_row, in_order, verdict
from minifuser.display.text import format_regions, headline
from minifuser.files import write_whole
from minifuser.ir import TensorType
from minifuser.pytorch.recognising import with_arrays
from minifuser_tui.models import compiled_model
from minifuser_tui.output import MISMATCH, check_output, console, print_table, table_of
from minifuser_tui.programs import Call


def run_program(call: Call, output: Path | None, every_step: bool) -> None:
    if output:
        check_output(output, ".npz", ".npy")
    # Each region is checked by itself, since the whole must do its side effects only once.
    regions = [replace(call, region=at) for at in range(len(call.compilation().regions))]
    for region in regions or [call] * call.is_model:
        verification = region.verification()
        console().print(headline(verification.compilation), style="bold")
        if verification.can_launch and not _print_comparison(verification, every_step):
            raise typer.Exit(MISMATCH)
    if call.is_model:
        results = dict(named_arrays("result", with_arrays(compiled_model(call.jitted)(*call.args))))
        return _save(output, results) if output else None
    verification = Verification(call.jitted, *call.args)
    runs_compiled = verification.can_launch and not _falls_back_on_this_data(verification)
    # The steps can be checked without a device too, in the interpreters.
    lacks_device = not verification.can_launch and not verification.compilation.fallback
    if runs_compiled or (every_step and lacks_device):
        console().print(headline(verification.compilation), style="bold")
        if not _print_comparison(verification, every_step):
            raise typer.Exit(MISMATCH)  # A wrong result must not replace a file.
    results = verification.results if runs_compiled else _run_as_numpy(call)
    if not runs_compiled and (whole := explain(call.jitted, *call.args)).regions:
        console().print(f"\n{format_regions(whole)}")
    if output:
        _save(output, results)


def _falls_back_on_this_data(verification: Verification) -> bool:
    """A kernel's rounding can change a shape that depends on the data. A wrong pass can too."""
    return (
        bool(verification.whole.worst.problem)
        and verification.first_divergence is verification.whole
    )


def _print_comparison(verification: Verification, every_step: bool) -> bool:
    """Returns whether all that it checked agrees."""
    schedules: list[Check] = []
    if every_step or not verification.whole.passed:
        schedules = _schedule_checks(verification, every_step)
        checks = in_order(verification, schedules)
    else:
        checks = [
            Check(f"{each.name} : {_type_of(verification.results[each.name])}", (each,))
            for each in verification.whole.differences
        ]
    if checks:
        console().print()
        _print_checks(checks)
        console().print()
    agrees = all(check.passed for check in checks)
    if agrees and any(check.largest("ulps") > 100 for check in checks):
        console().print(textwrap.fill(ERROR_NOTE, 78), style="dim")
    console(stderr=not agrees).print(
        verdict(verification, every_step, schedules), style="bold green" if agrees else "bold red"
    )
    return agrees


def _schedule_checks(verification: Verification, every_kernel: bool) -> list[Check]:
    """Of every kernel, or else only of those that are wrong."""
    kernels = range(len(verification.compilation.kernels))
    numbers = [at for at in kernels if every_kernel or not verification.kernels[at].passed]
    return [check for own in check_schedules(verification, numbers).values() for check in own]


def _print_checks(checks: Iterable[Check]) -> None:
    rows: list[list[str | Text]] = []
    for check in checks:
        subject, outcome, *errors = check_row(check)
        style = "yellow" if check.why_not_run else "green" if check.passed else "bold red"
        rows.append([subject, Text(outcome, style), *errors])
    print_table(table_of(CHECK_HEADINGS, rows, align="<<>>>><"))


def _run_as_numpy(call: Call) -> dict[str, Any]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FallbackWarning)
        results = dict(named_arrays("result", call.jitted(*call.args)))
    for warning in caught:
        console(stderr=True).print(
            Text.assemble(("Warning: ", "bold yellow"), str(warning.message))
        )
    for name, result in results.items():
        console().print(f"{name} : {_type_of(result)}")
    return results


def _type_of(result: Any) -> str:
    return TensorType.of(result).brief()


def _save(path: Path, results: dict[str, Any]) -> None:
    if not results:
        raise MinifuserError(f"cannot write {path}: there is no result to save")
    content = io.BytesIO()
    if path.suffix.lower() == ".npz":
        keys = {re.sub(r"\W+", "_", name).strip("_"): name for name in results}
        if len(keys) < len(results):  # Two names differ only in their punctuation.
            keys = {f"result_{number}": name for number, name in enumerate(results)}
        np.savez(content, **{key: results[name] for key, name in keys.items()})
    elif len(results) == 1:
        np.save(content, *results.values())
    else:
        raise MinifuserError(f"cannot write {path}: there are {len(results)} results; use .npz")
    write_whole(path, content.getvalue())
    console().print(f"Wrote {path}")
