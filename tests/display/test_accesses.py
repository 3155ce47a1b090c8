import numpy as np
import pytest

import minifuser as mf
from minifuser.display.accesses import NOBODY, SEVERAL, at_work
from minifuser.display.miniature import miniature_of
from minifuser.loops import bind, interpret, reorder, split
from minifuser_tui.examples.attention import attention


def large(*shape, dtype=np.float32):
    return np.empty(shape, dtype)


def explained(function, *arrays, schedule="cpu", **options):
    return mf.explain(mf.jit(function, options=mf.Options(schedule, **options)), *arrays)


def scenes(*arguments, **options):
    return {scene.name: scene for scene in at_work(explained(*arguments, **options), 0).scenes}


def captions(scene):
    return {each.grid.label: each.caption for each in scene.summaries}


def transpose_add(a, b):
    return a + b.T


SQUARES = large(512, 512), large(512, 512)


def test_tiles_fetch_each_cache_line_once_and_the_naive_loops_once_for_each_element():
    steps = scenes(transpose_add, *SQUARES)
    assert captions(steps["naive"]) == {"%a": "64", "%b": "1,024", "%add": "64"}
    assert steps["tile"].totals == "192 cache lines for 3,072 loads and stores"
    a, b, _ = (each.tasks.reshape(32, 32) for each in steps["tile"].summaries)
    assert (a == np.kron([[0, 1], [2, 3]], np.ones((16, 16)))).all() and (b == a.T).all()


def test_a_warp_that_reads_a_column_needs_a_transaction_for_each_worker():
    steps = scenes(transpose_add, *SQUARES, schedule="gpu")
    assert captions(steps["workers"]) == {"%a": "32", "%b": "256", "%add": "32"}
    assert steps["workers"].summaries[1].sample == {16 * worker: worker for worker in range(8)}
    assert steps["stage"].summaries[1].sample == {worker: worker for worker in range(8)}
    assert steps["stage"].fetched == 96


def test_the_tree_halves_its_workers_in_each_round():
    tree = scenes(lambda x: x.sum(1), large(1024, 256), schedule="gpu")["workers"].summaries[-1]
    busy = (tree.tasks != NOBODY).reshape(-1, 16).sum(1)
    assert busy[busy > 0].tolist() == [16, 8, 4, 2, 1]
    assert {start for start, end in tree.edges if end == 3 * 16 + 1} == {1, 9}


def test_attention_computes_its_scores_once_and_skips_those_above_the_diagonal():
    steps = scenes(attention, *(large(256, 32) for _ in range(3)))
    assert captions(steps["online"])["%matmul"] == "computed 3 times"
    assert captions(steps["cache"])["%matmul"] == "100% computed"
    _, k, _, scores, _ = steps["skip blocks"].summaries
    blocks = np.kron(np.tri(3), np.ones((16, 16)))
    assert ((scores.tasks != NOBODY).reshape(48, 48) == blocks).all() and SEVERAL in k.tasks


def test_a_register_tile_loads_what_its_rows_share_once():
    steps = scenes(np.matmul, *SQUARES, products="kernel")
    assert steps["unroll"].accesses < 0.7 * steps["reorder and vectorise"].accesses


def test_a_users_blocks_keep_their_size_and_get_room():
    def tiles(nest):
        return bind(reorder(split(nest, "j", 24), "j1", "i", "j"), "j1", "task")

    last = [*scenes(transpose_add, *SQUARES, replace={"schedule": tiles}).values()][-1]
    assert last.summaries[0].tasks[:48].tolist() == [0] * 24 + [1] * 24


CASES = {
    "concatenation": (lambda a, b: np.hstack([a * 2, b + 1]), large(512, 512), large(512, 100)),
    "look-up": (lambda table, at: table[at] * 2, large(999, 256), np.ones(1024, np.int64)),
    "scan": (lambda x: np.cumsum(x * 2, 1), large(512, 512)),
    "split sum": (lambda x: (x * x).sum(), large(1 << 20)),
    "columns": (lambda x: x.sum(0), large(2048, 512)),
    "reversed with gaps": (lambda x: x[::-1, ::2] + 1, large(1024, 1024)),
    "colours": (lambda x, mean: x - mean, large(256, 256, 3), large(3)),
    "short rows": (lambda x: (x * x).sum(1), large(20000, 20)),
    "one number": (lambda x: x + 1, large()),
    "one array twice": (lambda x: np.tanh(x @ x), large(256, 256)),
}


@pytest.mark.parametrize("schedule", ["cpu", "gpu"])
@pytest.mark.parametrize("case", CASES)
def test_a_miniature_has_the_same_variant_and_stores_every_element(case, schedule):
    kernel = explained(*CASES[case], schedule=schedule).kernels[0]
    small = miniature_of(kernel).kernel
    (nest,) = small.nests
    assert small.variants[0].name == kernel.variants[0].name
    written = {(each.array, each.element) for each in interpret(nest) if each.is_write}
    for store in nest.stores:
        assert {(store.array, at) for at in np.ndindex(nest.types[store.array].shape)} <= written
