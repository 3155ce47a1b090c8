"""Programs go to another process by pickle and by cloudpickle, and build their kernels there."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import minifuser as mf
from compare import assert_same, noise
from processes import run_python

pytestmark = pytest.mark.kernel


@mf.library_call
def running_total(x):
    return x.cumsum()


@mf.jit(strict=True)
def named(x, scale=2):
    return running_total(x) * scale


def test_a_decorated_function_comes_back_as_itself():
    for each in (named, running_total):
        assert pickle.loads(pickle.dumps(each)) is each and copy.deepcopy(each) is each


def test_a_device_is_sent_by_its_name():
    sent = pickle.loads(pickle.dumps(mf.jit(np.square, device=mf.devices()[-1], strict=True)))
    assert_same(sent(noise(3)), noise(3) ** 2)


@pytest.mark.needs("float64")
def test_what_was_defined_in_main_runs_in_another_process(tmp_path):
    pytest.importorskip("cloudpickle")
    file = str(tmp_path / "programs")
    sending = f"""
        import cloudpickle, numpy as np, minifuser as mf
        weights, x = np.arange(3.0), np.ones(3)

        @mf.library_call
        def backwards(x):
            return x[::-1].copy()

        @mf.jit(strict=True)
        def decorated(x, *, times=2):
            return backwards(x * weights) if times == 0 else decorated(x, times=times - 1) * 2

        decorated(x)
        programs = [
            decorated,
            mf.jit(lambda x: decorated(x) + 1),
            mf.grad(lambda x: (x * x * weights).sum()),
            mf.export(lambda x: x - weights, x),
            mf.script("def forward(self, x): return x * self.w", w=weights),
        ]
        with open({file!r}, "wb") as output:
            cloudpickle.dump(programs, output)
    """
    receiving = f"""
        import pickle, numpy as np, minifuser as mf
        with open({file!r}, "rb") as source:
            print(*(program(np.ones(3)) for program in pickle.load(source)), mf.stats().fallbacks)
        assert mf.stats().launches >= 5
    """
    runs = [run_python(sending), run_python(receiving)]
    assert [run.stderr for run in runs] == ["", ""]
    assert runs[1].stdout == "[8. 4. 0.] [9. 5. 1.] [0. 2. 4.] [ 1.  0. -1.] [0. 1. 2.] 0\n"


def test_a_library_call_may_itself_use_a_script_or_a_gradient():
    script = mf.script("def f(x): return x + torch.ones(3)").__wrapped__
    inner = mf.library_call(lambda x: script(x) * mf.grad(lambda y: (y * y).sum())(x))
    x = noise(3)
    assert_same(mf.jit(lambda x: inner(x) + 1, strict=True)(x), (x + 1) * (2 * x) + 1)


def test_programs_that_version_1_pickled_still_run():
    """Each is a gradient of `np.sum`, an export of `np.square`, or a script that doubles."""
    file = Path(__file__).parent / "files" / "version_1.pickle"
    run = run_python(f"""
        import pickle, numpy as np
        with open({str(file)!r}, "rb") as source:
            print(*(program(np.full(2, 3.0)) for program in pickle.load(source)))
    """)
    assert (run.stderr, run.stdout) == ("", "[1. 1.] [9. 9.] [6. 6.] [6. 6.]\n")
