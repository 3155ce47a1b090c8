"""What the checks against NumPy found, in words."""

from __future__ import annotations

from collections.abc import Sequence

from minifuser.checks.verification import Check, Verification
from minifuser.display.words import counted, one_line

CHECK_HEADINGS = ("checked", "result", "absolute", "relative", "ULP", "of allowed", "worst element")
ERROR_NOTE = (
    "Where a result is near zero, rounding alone makes a large relative or ULP error. So each "
    "element is allowed as much as rounding could move it: nothing, if every op is exact."
)


def verdict(
    verification: Verification, every_step: bool = True, schedules: Sequence[Check] = ()
) -> str:
    """`schedules` has the checks of the steps inside kernels, as far as those were asked for."""
    is_asked = every_step or not verification.whole.passed
    checks = in_order(verification, schedules) if is_asked else []
    if check := next((each for each in checks if not each.passed), None):
        text = f"Mismatch, first in {one_line(check.subject)}. {first_mismatch(check)}"
        if check.subject == "trace":
            text += " If that is part of an np.empty array, fill it."
        return text
    last = verification.whole if verification.can_launch else verification.steps[-1]
    if not last.differences:
        return "The program returns no array and updates none, so there is nothing to check."
    text = _agreement(verification.can_launch, every_step, schedules)
    return f"{text} {nan_warning(last)}".rstrip()


def _agreement(has_device: bool, every_step: bool, schedules: Sequence[Check]) -> str:
    if left_out := sum(bool(check.why_not_run) for check in schedules):
        steps = counted(left_out, "step")
        text = f"All that ran agrees with NumPy, but {steps} of the schedules could not be checked."
    elif has_device:
        text = "Every step and kernel agrees with NumPy." if every_step else "It agrees with NumPy."
    else:
        text = "Every step agrees with NumPy."
    if has_device:
        return text
    if ran := len(schedules) - left_out:
        text += f" The loop interpreter ran {counted(ran, 'step')} of the schedules."
    return f"{text} There is no OpenCL device to check the kernels on."


def in_order(verification: Verification, schedules: Sequence[Check]) -> list[Check]:
    """As the compiler works: the passes, then the schedules, and then the finished kernels."""
    passes = verification.steps
    return [*passes, *schedules, *verification.checks[len(passes) :]]


def nan_warning(check: Check) -> str:
    """Made-up inputs may be outside a program's domain, and then agreement shows little."""
    nans = sum(each.nans for each in check.differences)
    total = sum(sum(each.histogram) for each in check.differences)
    return f"But {nans / total:.0%} of the results are NaN in both." if nans * 20 > total else ""


def first_mismatch(check: Check) -> str:
    worst = check.worst
    if worst.problem:
        return f"In {worst.name}: {worst.problem}."
    return f"{worst.where} is {worst.worst[0].got}, and NumPy's is {worst.worst[0].expected}."


def outcome(check: Check) -> str:
    if check.why_not_run:
        return f"Not run: {check.why_not_run}."
    if not check.differences:
        return "The program returns no array and updates none."
    if check.worst.problem:
        return first_mismatch(check)
    if check.passed and not check.largest("ulps"):
        return f"Exactly NumPy's answer. {nan_warning(check)}".rstrip()
    if not check.passed:
        return f"Not NumPy's answer: {first_mismatch(check)}"
    # Not the relative error: where NumPy has 0 and we have 1e-8, that is infinite, and harmless.
    return (
        f"Within rounding of NumPy: no element is off by more than {check.largest('absolute'):.1e}."
    )


def check_row(check: Check) -> list[str]:
    """The cells under `CHECK_HEADINGS`."""
    subject, worst, share = one_line(check.subject), check.worst, check.largest("share")
    if check.why_not_run:
        return [subject, "not run", "", "", "", "", check.why_not_run]
    if not worst.worst and not worst.problem:
        return [subject, "exact", "0", "0", "0", "", ""]
    errors = [f"{check.largest('absolute'):.1e}", f"{check.largest('relative'):.1e}"]
    errors += [format_ulps(check.largest("ulps")), f"{share:.0%}" if share < 100 else "over"]
    where = f"{worst.where}: {worst.problem}" if worst.problem else worst.where
    return [subject, "pass" if check.passed else "FAIL", *errors, where]


def format_ulps(ulps: float) -> str:
    return f"{ulps:,.0f}" if ulps < 1e6 else f"{ulps:.0e}"
