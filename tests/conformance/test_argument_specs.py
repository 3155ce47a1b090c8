import numpy as np
import pytest

import minifuser as mf
from compare import noise
from minifuser.runtime import ArgumentSpec, ArgumentSpecCreator, CompleteArgumentSpec, RequiresGrad
from minifuser.runtime.opencl.devices import choose_device

BOTH = pytest.mark.parametrize("spec", [ArgumentSpec, CompleteArgumentSpec])


def arguments(seed=0):
    return [
        RequiresGrad(noise(1, seed=seed)),
        noise(4, 4, dtype="f8", seed=seed),
        None,
        noise(seed=seed),
    ]


@BOTH
def test_equal_arguments_give_equal_specs_whatever_their_contents(spec):
    one, other = spec(arguments(0)), spec(arguments(1))
    assert one == other and hash(one) == hash(other)
    assert len({one, other, spec(arguments()[:2])}) == 2


@BOTH
def test_requires_grad_counts_only_with_grad(spec):
    marked = arguments()
    plain = [marked[0].array, *marked[1:]]
    assert spec(marked, with_grad=True) != spec(marked, with_grad=False)
    assert spec(marked, with_grad=False) == spec(plain) == spec(plain, with_grad=True)


@BOTH
def test_dtype_rank_and_being_defined_count_in_both(spec):
    variants = [noise(2), noise(2, dtype="f8"), noise(2, 1), noise(), None]
    assert len({spec([each]) for each in variants}) == len(variants)


def test_the_complete_spec_records_sizes_and_strides():
    spec = CompleteArgumentSpec([RequiresGrad(noise(2, 3).T), None, noise()], with_grad=True)
    first = spec.at(0)
    assert (first.defined, first.device, first.dtype) == (True, "host", np.float32)
    assert (first.requires_grad, first.sizes, first.strides) == (True, (3, 2), (1, 3))
    assert not spec.at(1).defined
    assert (spec.at(2).rank, spec.at(2).sizes, spec.at(2).requires_grad) == (0, (), False)


@pytest.mark.parametrize("shape", [(2, 3), (4, 4)])
def test_transposing_changes_only_the_complete_spec(shape):
    x = noise(*shape)
    assert CompleteArgumentSpec([x]) != CompleteArgumentSpec([x.T])
    assert ArgumentSpec([x]) == ArgumentSpec([x.T])
    assert ArgumentSpec([x]).tensor_at(0).rank == 2


def test_a_number_has_a_slot_only_in_the_complete_spec():
    graph = mf.parse("graph(%a : Tensor, %n : int, %b : Tensor, %c : Tensor):\n  return (%a)")
    call = [noise(2), 7, None, noise(2, 2)]
    complete, partial = CompleteArgumentSpec(call), ArgumentSpecCreator(graph).create(call)
    assert (len(complete), complete.at(1).is_tensor, complete.at(3).rank) == (4, False, 2)
    assert (len(partial), partial.tensor_at(1).defined, partial.tensor_at(2).rank) == (3, False, 2)
    with pytest.raises(mf.MinifuserError, match="takes 4 arguments, but got 1"):
        ArgumentSpecCreator(graph).create(call[:1])


@pytest.mark.kernel
@BOTH
def test_a_pyopencl_array_is_on_its_device(spec):
    device = choose_device()
    import pyopencl.array  # Only now, when the driver has been made visible.

    host = noise(2, 3)
    on_device = pyopencl.array.to_device(device._queue, host)
    assert spec([on_device]) != spec([host])
    assert spec([on_device]) == spec([on_device.with_queue(None)])
    assert CompleteArgumentSpec([on_device]).at(0).device == device._handle
