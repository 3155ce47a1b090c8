"""A function that cannot be traced whole runs in parts, and does just what Python would."""

import importlib.util
import math
import traceback
import warnings
from contextlib import nullcontext
from functools import partial, wraps

import numpy as np
import pytest
import scipy.special

import minifuser as mf
from compare import assert_same, clone, counting, fallbacks_allowed, sharing
from minifuser.runtime import specializer
from minifuser_viz import draw
from nests import whole

pytestmark = pytest.mark.kernel

X = whole(400, 500, dtype="f8")  # Large enough to repay a launch on any device.


def work(x):
    return np.clip((x * 2 + 1) * (x - 1) - abs(x) * 3, -3, 3)


def split(function, *args, warns=None, launches=None):
    """Call it twice beside the plain function. Gives the jitted one."""
    jitted = mf.jit(function)
    for _ in range(2):
        ours, theirs = clone(args), clone(args)
        expected = function(*theirs)
        warning = pytest.warns(mf.FallbackWarning, match=warns) if warns else nullcontext([])
        with counting() as grown, warning as caught:
            got = jitted(*ours)
        assert_same((got, ours), (expected, theirs))
        assert sharing((got, ours)) == sharing((expected, theirs))
        assert len(caught) == grown.fallbacks == bool(warns)
        assert grown.launches >= 1 if launches is None else grown.launches == launches
    return jitted


@pytest.fixture
def traces(monkeypatch):
    calls, trace_call = [], specializer.trace_call
    monkeypatch.setattr(specializer, "trace_call", lambda *a: calls.append(a) or trace_call(*a))
    return calls


@pytest.fixture
def short_budget(monkeypatch):
    monkeypatch.setattr(specializer, "BUDGET", 60)
    monkeypatch.setattr(specializer, "REGION_BUDGET", 40)


def time_loop(x, steps):
    for _ in range(steps):
        x = work(x)
    return x


def test_a_time_loop_is_traced_once_whatever_its_length(traces):
    jitted = split(time_loop, X, 200, launches=200)
    assert len(traces) == 2  # The whole, until it gave up, and the body.
    assert_same(jitted(X, 170), time_loop(X, 170))
    assert len(traces) == 2


@pytest.mark.parametrize("steps", [30, 300])
def test_what_needs_the_number_of_the_step_is_cut_out(steps, traces):
    def driven(x):
        for step in range(steps):
            x[1:-1] = work(x[2:] - x[:-2]) + math.floor(step / 2)
            if step % 10 == 9:
                x[0] = 0

    with counting() as grown:
        split(driven, X)
    assert grown.launches >= 2 * steps and grown.builds < 6 and len(traces) < 15


def test_a_loop_of_costly_library_calls_is_not_run_twice():
    runs = []
    rounded = mf.library_call(lambda x: runs.append(1) or np.round(x))

    def function(x):
        for _ in range(50):
            x = rounded(work(x))
        return x

    mf.jit(function)(X)
    assert 50 <= len(runs) < 60


def test_a_function_that_is_split_for_its_length_still_has_its_steps_and_picture(short_budget):
    split, one = (mf.explain(mf.jit(time_loop, strict=each), X, 10) for each in (False, True))
    assert split.regions and str(split.steps[-1].graph) == str(one.steps[-1].graph)
    assert draw(split).source == draw(one).source


def test_strict_still_means_one_graph(short_budget):
    compilation = mf.explain(mf.jit(time_loop, strict=True), X, 10)
    assert compilation.steps and not compilation.regions
    assert mf.explain(time_loop, X, 10).regions
    assert mf.explain(mf.grad(lambda x: time_loop(x, 10).sum()), X).steps
    assert mf.StaticModule(time_loop, [X, 10])
    assert_same(mf.export(time_loop, X, 10)(X, 10), time_loop(X, 10))


def test_side_effects_happen_once_and_in_order(capsys):
    def noisy(x, log):
        print("start")
        for step in range(3):
            x = work(x)
            log.append(float(x.sum()))
            print(step)
        return x

    split(noisy, X, [], warns=r"print has to run.*lines were compiled: test_splitting.py:\d+")
    assert capsys.readouterr().out == "start\n0\n1\n2\n" * 4


def test_work_on_both_sides_of_a_foreign_call_is_compiled():
    def function(x):
        return work(scipy.special.round(work(x) + x)) + x

    split(function, X, warns="scipy.special.round cannot be traced", launches=2)


def test_what_comes_before_a_call_does_not_see_what_it_changes():
    def spoil(x):
        x[:] = float(str(x[0, 0])) + 1
        return 2

    def function(x):
        return work(x) + spoil(x) * work(x)

    split(function, X, warns="str")


class Model:
    def __init__(self):
        self.state, self.steps = X.copy(), 0

    def step(self, gain=1):
        self.state = work(self.state) * gain
        self.steps += 1

    def __call__(self, x):
        for _ in range(3):
            self.step(gain=-1)
        return self.state + x


def test_methods_and_callable_objects_are_split_too():
    ours, theirs = Model(), Model()
    with counting() as grown, pytest.warns(mf.FallbackWarning, match="self.state"):
        assert_same(mf.jit(ours)(X), theirs(X))
    assert (ours.steps, grown.launches >= 3) == (3, True)


def decorated(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    "function",
    [
        lambda x: time_loop(x, 8) + 1,
        partial(time_loop, steps=8),
        partial(decorated(time_loop), steps=8),
        lambda x: (lambda y: time_loop(y, 8))(x),
    ],
)
def test_a_loop_in_a_helper_is_found(function, short_budget):
    split(function, X)


def until_settled(x):
    for step in range(50):
        new = np.floor(work(x) / 2) * x
        if step == 1:
            continue
        if not (abs(new - x) > 2).any():
            return x, step
        x = np.floor(new / 3)
    return None


def with_else(x):
    while (work(x) * x).max() > 5 and x.size:
        x = np.floor(work(x) / 3)
        if x.min() < -100:
            break
    else:
        x = x + 1
    return x


def closure_sees_later_values(x):
    gain = 1

    def scaled(y):
        return work(y) * gain

    for step in range(3):
        gain = step + 1
        x = scaled(x)
        if x.max() > 100:
            break
    return x, gain


def closure_writes(x):
    count = 0

    def bump():
        nonlocal count
        count += 1

    for _ in range(2):
        bump()
        x = work(x) + count if x.max() > 0 else x
        x = work(x) * count
    return x, count


def views_and_aliases(x):
    inner, same = x[1:-1], x
    if x.max() > 0:
        inner += work(inner)
        same[0] = work(x)[1]
    return inner, same, work(x)


def handles_an_error(x):
    y = x
    try:
        y = work(x)
        if y.max() > 0:
            y = work(y)
            z = y[1000]
            y = z
    except IndexError:
        return y
    finally:
        x += 1


def annotated_and_deleted(x):
    y: np.ndarray = work(x)
    if y.max() > 0:
        del x
        z = work(y)
    return [x * 2 for x in (y, z)]


def recursive(x, depth=12):
    x = work(x)
    return recursive(x, depth - 1) if depth and x.max() > -9 else x


@pytest.mark.parametrize(
    "function",
    [
        *(until_settled, with_else, closure_sees_later_values, closure_writes, views_and_aliases),
        *(handles_an_error, annotated_and_deleted, recursive),
    ],
)
def test_control_flow_stays_pythons(function):
    split(function, X, warns="plain NumPy")


def test_a_list_that_the_function_made_is_nothing_to_warn_of(short_budget):
    def film(x):
        frames = []
        for _ in range(8):
            x = work(x)
            frames.append(x[0].copy())
        return frames

    split(film, X)


def test_a_construct_after_a_long_loop_is(short_budget):
    def function(x):
        for _ in range(8):
            x = work(x)
        return x if x.max() > 0 else -x

    split(function, X, warns="a branch needs")


@pytest.mark.parametrize("steps", [0, 2])
def test_an_error_comes_from_the_users_line_and_leaves_the_arguments(steps):
    def function(x, steps):
        if x.max() > 0:
            x += work(x)
        for _ in range(steps):
            last = work(x)
            x -= last
        x *= 2
        return last[999]

    errors, arrays = [], [X.copy(), X.copy()]
    for each, x in zip((function, mf.jit(function)), arrays, strict=True):
        with fallbacks_allowed(), pytest.raises((IndexError, UnboundLocalError)) as caught:
            each(x, steps)
        place = traceback.extract_tb(caught.tb)[-1]
        errors.append((caught.type, str(caught.value), place.name, place.line))
    assert errors[0] == errors[1]
    assert_same(*arrays)


def deletes(x, wanted):
    old = work(x)
    print(end="")
    new = work(x + 1)
    if wanted:
        del old
    print(end="")
    return new + old


def writes_then_deletes(x, wanted):
    old = work(x)
    print(end="")
    new = work(x + 1)
    if wanted:
        old = new
        del old
    print(end="")
    return new + old


@pytest.mark.parametrize("function", [deletes, writes_then_deletes])
def test_a_variable_that_a_region_deletes_is_gone_afterwards(function):
    jitted = split(function, X, False, warns="print")
    with fallbacks_allowed(), pytest.raises(UnboundLocalError, match="'old'"):
        jitted(X, True)


def test_a_floating_point_error_that_is_asked_for_is_raised():
    def function(x):
        with np.errstate(divide="raise"):
            return work(1 / x)

    with fallbacks_allowed(), pytest.raises(FloatingPointError):
        mf.jit(function)(X)


def test_a_scalar_recurrence_is_tried_only_a_few_times(traces):
    def recurrence(x):
        for t in range(1, len(x)):
            x[t] = x[t - 1] / 2 + x[t]

    split(recurrence, whole(5000, dtype="f8"), launches=0)
    assert len(traces) <= 4


def test_shapes_that_never_repeat_stop_being_traced(traces):
    jitted = mf.jit(lambda x: time_loop(x, 10))
    for size in range(1, 60):
        assert_same(jitted(X[0, :size]), time_loop(X[0, :size], 10))
    assert 3 <= len(traces) < 20
    before = mf.stats().launches  # A shape that stays is compiled in the end.
    assert any(jitted(X[:40]).size and mf.stats().launches > before for _ in range(5000))


def test_without_source_it_falls_back_whole(short_budget):
    namespace = {"work": work}
    exec("def loop(x):\n for _ in range(9): x = work(x)\n return x", namespace)
    split(namespace["loop"], X, warns="cannot be split, since its source", launches=0)


def test_so_does_one_whose_file_has_changed(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(x):\n    print(end='')\n    return x * x * x + x * 2 + 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text(path.read_text().replace("+ 1", "+ 5"))
    split(module.f, X, warns="print", launches=0)


def test_and_one_that_looks_at_its_frame():
    def function(x):
        y = work(x)
        return work(y), sorted(locals())

    split(function, X, warns="locals", launches=0)


COUNTER = [0]


def with_effects(x, log):
    global COUNTER
    COUNTER = [COUNTER[0] + 1]
    x += work(x)
    print("half way")
    log.append(1)
    y = scipy.special.round(x)
    return work(y)


def test_explain_finds_the_regions_and_changes_nothing(capsys):
    jitted, x, log, before = mf.jit(with_effects), X.copy(), [], COUNTER
    with counting() as grown:
        compilation = mf.explain(jitted, x, log)
    assert (grown.builds, log, capsys.readouterr().out) == (0, [], "") and COUNTER is before
    assert_same(x, X)
    (region,) = compilation.regions
    assert [line.text for line in region.lines] == ["x += work(x)"]
    assert compilation.kernels == region.kernels and len(region.kernels) == 1
    assert mf.Compilation is type(region) and region.steps
    for text in ("region 0", "print has to run", "`explain` does not run"):
        assert text in " ".join(str(compilation).split())

    with warnings.catch_warnings(action="ignore"):
        jitted(x, log)
    assert len(mf.explain(jitted, x, []).regions) == 2
