import numpy as np
import pytest

import minifuser as mf
from compare import check, kinds, noise, refusals

pytestmark = pytest.mark.kernel

X, Y = noise(5, 7), noise(5, 7, seed=1)

ONE_KERNEL = {
    "a chain": lambda x, y: np.sqrt(abs(x * y) + 1),
    "a diamond": lambda x, y: (x + y) * (x + y - x),
    "horizontal fusion": lambda x, y: (x * 2, x + y, y - 1),
    "an intermediate that is also a result": lambda x, y: (z := x * y, z + 1),
    "a broadcast": lambda x, y: x * (y[0] + 1) - y[:, :1],
    "a split of a sum": lambda x, y: np.multiply(*np.split((x + y)[1:], 2)),
    "a transpose of a product": lambda x, y: (x * y).T + 1,
    "a reshape of a product": lambda x, y: (x * y).reshape(7, 5) + 1,
    "uneven pieces": lambda x, y: np.concatenate([x + y, x[:2] * 2, y[:1]]),
    "nested concatenations": lambda x, y: np.vstack([np.hstack([x, -y]), np.hstack([y, x * x])]),
    "a long range": lambda x, y: x[0] * np.arange(5000)[:, None],
    "roll": lambda x, y: np.roll(x * y, (1, 3), (0, 1)),
    "work after a concatenation": lambda x, y: abs(np.hstack([x[:, :2], y[:, 2:]]) * x + y[0]),
    "a periodic stencil": lambda x, y: sum(np.roll(x, by, at) for by in (1, -1) for at in (0, 1)),
    "work after a pad": lambda x, y: np.pad(x[1:-1, 1:-1], 1) * y,
    "pad": lambda x, y: np.pad(x + y, 2, constant_values=7),
    "work before and after a reduction": lambda x, y: (x * y).max(axis=1) * 2 + y[:, 0],
    "nested concatenations after a reduction": lambda x, y: np.hstack(
        [z := x - x.max(axis=0), np.hstack([z, z])]
    ),
    "two reductions of one array": lambda x, y: (x.max(axis=0), (x + y).min(axis=0)),
}


@pytest.mark.small
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_it_is_one_kernel(name):
    assert refusals(check(ONE_KERNEL[name], X, Y, kernels=1, library_calls=0)) == set()


def test_each_step_of_a_large_periodic_stencil_is_one_kernel():
    def heat(u):
        for _ in range(3):
            u = u + 0.1 * (sum(np.roll(u, by, axis) for by in (1, -1) for axis in (0, 1)) - 4 * u)
        return u

    check(heat, noise(700, 800), kernels=3)


def test_a_slice_of_a_dying_temporary_is_assigned_in_place():
    def program(x, row):
        y = np.sort(x)
        y[2] = row * y[3] + y[2]
        return y

    (kernel,) = check(program, X, Y[0], kernels=1).kernels
    assert kernel.source.count("out_0 +") + kernel.source.count("out_0[") == 2  # Offset and store.


@pytest.mark.small
@pytest.mark.parametrize(
    "function",
    [
        lambda y: np.roll(y, 1, 0),
        lambda y: y[::-1] + y,
        lambda y: y - y[0],
        lambda y: np.concatenate([y[:1], y[:-1] + y[1:]]),
        lambda y: (y + 1, np.diagonal(y) * 2),
        lambda y: y * 2 + np.diagonal(y)[:, None],
        lambda y: (y - y.max(axis=0), y.T * 2),
    ],
)
def test_a_temporary_is_not_overwritten_while_others_read_it(function):
    check(lambda x: function(np.sort(x)), noise(40, 40))


def test_each_merge_is_a_decision_with_the_bytes_that_it_saves():
    compilation = mf.explain(lambda x, y: (x * y + 1, x - y), X, Y)
    merges = [each for each in compilation.decisions if each.verdict == "merged"]
    assert [(each.reason, each.nodes) for each in merges] == [
        ("producer", ("mul", "add")),
        ("sibling", ("mul", "sub")),
    ]
    before, after = (compilation.steps[at].bytes_moved for at in (0, -1))
    assert (before, after) == (8 * X.nbytes, 4 * X.nbytes)
    assert sum(each.bytes for each in merges) == before - after


def test_a_mask_is_stored_between_kernels_and_not_its_widened_copy():
    compilation = check(lambda x: ((m := x > 0).any(axis=1), m.sum()), X, kernels=2)
    assert [value.type.brief() for value in compilation.kernels[1].group.inputs] == ["bool[5,7]"]


def test_a_cycle_through_a_library_call_splits_the_kernel():
    def program(x):
        a = x + 1
        return a * np.sort(a)

    assert refusals(check(program, X, kernels=2, library_calls=1)) == {"cycle", "library_call"}


def test_no_kernel_takes_more_arguments_than_the_device_allows():
    arrays = [noise(3, seed=seed) for seed in range(600)]
    compilation = check(lambda arrays: sum(arrays), arrays)
    assert len(compilation.kernels) > 1
    assert refusals(compilation) <= {"argument_limit", "kernel_size"}


def test_a_chain_deeper_than_pythons_recursion_limit_compiles():
    def program(x):
        for _ in range(1500):
            x = x + 1
        return x

    assert refusals(check(program, X)) == {"kernel_size"}


class TestOptions:
    @staticmethod
    def program(x, y):
        product = x * y
        return abs(product) + abs(product)

    def test_skipping_fusion_gives_one_kernel_an_op(self):
        check(self.program, X, Y, kernels=3, options=mf.Options(skip=["fuse"]))

    @pytest.mark.parametrize("name", ["simplify", "common_subexpressions", "lift_views"])
    def test_a_skipped_pass_is_no_step(self, name):
        compilation = check(self.program, X, Y, kernels=1, options=mf.Options(skip=[name]))
        assert name not in [step.name for step in compilation.steps]

    def test_a_forbidden_pair_is_kept_apart(self):
        options = mf.Options(forbid=[("%product", "abs")])
        assert refusals(check(self.program, X, Y, kernels=2, options=options)) == {"forbidden"}

    def test_a_replacement_runs_in_place_of_its_pass(self):
        options = mf.Options(replace={"common_subexpressions": lambda graph: graph})
        compilation = check(self.program, X, Y, kernels=1, options=options)
        assert kinds(compilation.steps[-1].graph).count("abs") == 2

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ({"skip": ["fusion"]}, "no pass 'fusion'; they are .*fuse"),
            ({"schedule": "tpu"}, "'gpu' or 'plain', not 'tpu'"),
            ({"forbid": ["ab"]}, "pairs of names"),
            ({"forbid": [("product", "nope")]}, "cannot forbid 'nope'"),
            ({"replace": {"simplify": lambda graph: None}}, "'simplify' returned NoneType"),
        ],
    )
    def test_a_wrong_option_is_an_error_and_no_fallback(self, arguments, message):
        with pytest.raises(mf.MinifuserError, match=message):
            mf.jit(self.program, options=mf.Options(**arguments))(X, Y)
