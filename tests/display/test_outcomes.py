import numpy as np

import minifuser as mf
from minifuser.checks.differences import compare
from minifuser.checks.verification import Check
from minifuser.display.checks import outcome


def test_a_harmless_error_beside_zero_is_not_called_infinite():
    found = compare("y", np.float32([3e-8, 1]), np.float32([0, 1]), allowed=1e-6)
    expected = "Within rounding of NumPy: no element is off by more than 3.0e-08."
    assert outcome(Check("fuse", (found,))) == expected


def test_explain_does_not_claim_that_all_is_fused_when_the_fuser_did_not_run():
    def report(**options):
        jitted = mf.jit(lambda x: x * x + x, options=mf.Options(**options))
        return str(mf.explain(jitted, np.ones(3, np.float32)))

    assert report().endswith("Nothing is left unfused.")
    assert report(skip=["fuse"]).endswith("Fusion was skipped, so each op is a kernel of its own.")
    assert report(replace={"fuse": lambda graph: graph}).endswith("not say what it left apart.")
