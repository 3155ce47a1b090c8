"""`minifuser run`."""

from __future__ import annotations

import io
import re
import textwrap
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import typer
from rich.text import Text

from minifuser import FallbackWarning, MinifuserError
from minifuser.checks.verification import Check, Verification, named_arrays
from minifuser.display.checks import CHECK_HEADINGS, ERROR_NOTE, check_row, verdict
from minifuser.display.text import headline
from minifuser.files import check_writable, write_whole
from minifuser.ir import TensorType
from minifuser_tui.output import MISMATCH, console, print_table, table_of
from minifuser_tui.programs import Call


def run_program(call: Call, output: Path | None, every_step: bool) -> None:
    if output:
        if output.suffix.lower() not in (".npy", ".npz"):
            raise MinifuserError(f"cannot write {output}: end its name with .npz or .npy")
        check_writable(output)
    verification = Verification(call.jitted, *call.args)
    if verification.can_launch and not _falls_back_on_this_data(verification):
        console().print(headline(verification.compilation), style="bold")
        _print_comparison(verification, every_step)
        if not verification.whole.passed:  # A wrong result must not replace a file.
            raise typer.Exit(MISMATCH)
        results = verification.results
    else:
        results = _run_as_numpy(call)
    if output:
        _save(output, results)


def _falls_back_on_this_data(verification: Verification) -> bool:
    """A kernel's rounding can change a shape that depends on the data. A wrong pass can too."""
    return (
        bool(verification.whole.worst.problem)
        and verification.first_divergence is verification.whole
    )


def _print_comparison(verification: Verification, every_step: bool) -> None:
    if every_step or not verification.whole.passed:
        checks = verification.checks
    else:
        checks = tuple(
            Check(f"{each.name} : {_type_of(verification.results[each.name])}", (each,))
            for each in verification.whole.differences
        )
    if checks:
        console().print()
        print_checks(checks)
        console().print()
    if verification.whole.passed and any(check.largest("ulps") > 100 for check in checks):
        console().print(textwrap.fill(ERROR_NOTE, 78), style="dim")
    if verification.whole.passed:
        console().print(verdict(verification, every_step), style="bold green")
    else:
        console(stderr=True).print(verdict(verification), style="bold red")


def print_checks(checks: Iterable[Check]) -> None:
    rows: list[list[str | Text]] = []
    for check in checks:
        subject, outcome, *errors = check_row(check)
        rows.append([subject, Text(outcome, "green" if check.passed else "bold red"), *errors])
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
