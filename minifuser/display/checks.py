"""What the checks against NumPy found, in words."""

from __future__ import annotations

from minifuser.checks.verification import Check, Verification

CHECK_HEADINGS = ("checked", "result", "absolute", "relative", "ULP", "of allowed", "worst element")
ERROR_NOTE = (
    "Where a result is near zero, rounding alone makes a large relative or ULP error. So each "
    "element is allowed as much as rounding could move it: nothing, if every op is exact."
)


def verdict(verification: Verification, every_step: bool = True) -> str:
    is_asked = every_step or not verification.whole.passed
    if is_asked and (check := verification.first_divergence):
        text = f"Mismatch, first in {check.subject}. {first_mismatch(check)}"
        if check.subject == "trace":
            text += " If that is part of an np.empty array, fill it."
        return text
    last = verification.whole if verification.can_launch else verification.steps[-1]
    if not last.differences:
        return "The program returns no array and updates none, so there is nothing to check."
    if not verification.can_launch:
        text = "Every step agrees with NumPy. There is no OpenCL device to check the kernels on."
    else:
        text = "Every step and kernel agrees with NumPy." if every_step else "It agrees with NumPy."
    return f"{text} {nan_warning(last)}".rstrip()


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


def check_row(check: Check) -> list[str]:
    """The cells under `CHECK_HEADINGS`."""
    worst, share = check.worst, check.largest("share")
    if not worst.worst and not worst.problem:
        return [check.subject, "exact", "0", "0", "0", "", ""]
    errors = [f"{check.largest('absolute'):.1e}", f"{check.largest('relative'):.1e}"]
    errors += [format_ulps(check.largest("ulps")), f"{share:.0%}" if share < 100 else "over"]
    where = f"{worst.where}: {worst.problem}" if worst.problem else worst.where
    return [check.subject, "pass" if check.passed else "FAIL", *errors, where]


def format_ulps(ulps: float) -> str:
    return f"{ulps:,.0f}" if ulps < 1e6 else f"{ulps:.0e}"
