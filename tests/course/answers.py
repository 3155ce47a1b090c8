"""Answers to put in a student's folder: right ones, and plausible wrong ones."""

import inspect

from minifuser_course.exercises import exercise_named


def reference_answer(id):
    """The reference's own text, as a student who had typed it would have it."""
    reference = inspect.unwrap(exercise_named(id).reference)
    lines = inspect.getsource(reference).splitlines(keepends=True)
    text = "".join(line for line in lines if not line.startswith("@"))
    if id == "dead_code":  # Its reference only calls the pass, as no answer may.
        return _DEAD_CODE
    if id == "cache_key":
        return "def cache_key(arrays): return tuple((x.dtype, x.shape, x.strides) for x in arrays)"
    if id == "profit_rule":
        text = text.replace(
            "not worth_recomputing(additions, bytes_saved=2 * size * itemsize)",
            "additions > 2 * size * itemsize * ADDITIONS_PER_BYTE + ADDITIONS_PER_LAUNCH",
        )
    # The module's other names are at hand, and what a mistake may be made in is spelt out.
    names = reference.__globals__
    lines = [
        "from minifuser_course import *",
        f"import {reference.__module__}, sys",
        f"globals().update(vars(sys.modules[{reference.__module__!r}]), __name__=__name__)",
        *(
            f"{key} = {names[key]!r}"
            for key in ("_RIGHT_IDENTITIES", "_REDUCTIONS")
            if key in names
        ),
        inspect.getsource(names["_handed_on"]) if id == "simplify" else "",
    ]
    return "\n".join([*lines, text])


_DEAD_CODE = """
from minifuser import Graph
from minifuser_course import may_raise

def without_dead_code(graph):
    needed, live = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if may_raise(node) or needed & set(node.outputs):
            needed |= set(node.inputs)
            live.insert(0, node)
    return Graph(graph.inputs, tuple(live), graph.outputs)
"""

# A fusion policy that goes part of the way.
HORIZONTAL_FIRST = "def better_order(pairs): return [[p for p in pairs if p.are_siblings], pairs]"

# Each mistake is one change to the right answer.
MISTAKES = {
    "new_op": [
        ("? $b : $a", "? $b : ($T)0"),
        ("? $b :", "? ($T)0.5f :"),
        ("? ($T)1 :", "? ($T)1 + ($T)0 * $b :"),
    ],
    "broadcasting": [
        ("enumerate(shape, rank - len(shape))", "enumerate(shape)"),
        ("result[axis] = size", "result[axis] = max(size, 1)"),
        ("elif size not in (1, result[axis]):", "elif False:"),
    ],
    "dead_code": [
        ("may_raise(node) or ", ""),
        (
            "set(graph.outputs), []",
            "{*graph.outputs, *(v for n in graph.nodes for v in n.inputs)}, []",
        ),
    ],
    "common_subexpressions": [
        ("repr(node.attributes), ", ""),
        (", types), node", "), node"),
        ("node.kind, node.inputs,", "node.kind, old.inputs,"),
        ("node.kind, node.inputs,", "node.kind, frozenset(node.inputs),"),
    ],
    "fold_constants": [
        (" is not None}", "}"),
        ("all(value in known for", "all(literal(graph, value) is not None for"),
        ("not may_raise(node) and ", ""),
    ],
    "simplify": [
        ("'add': '-0.0'", "'add': '0.0'"),
        ('("mul", "add")', '("mul", "add", "sub")'),
        ('node.kind == "neg" and', "False and"),
    ],
    "profit_rule": [
        ("(uses - size)", "uses"),
        ("> 2 * size", "> size"),
        ("additions >", "additions >="),
    ],
    "cycle_check": [
        (" - {second}", ""),
        ("            pending.append(group)\n", ""),
        (")) - seen:", ")):"),
    ],
    "grouping_loop": [
        ("while any(", "if any("),
        ("any(sum(map(try_merge, tier)) for tier in tiers)", "sum(map(try_merge, sum(tiers, [])))"),
    ],
    "template_formatting": [
        ('.replace("\\n", "\\n" + margin)', ""),
        ("if not items:", "if False:"),
    ],
    "elementwise_kernel": [
        ("in_{at}[{position(value, shape, 'task')}]", "in_{at}[task]"),
        ("out_{at}[{position(value, shape, 'task')}]", "out_{at}[task]"),
        ("enumerate(group.outputs)", "enumerate(group.outputs[:1])"),
    ],
    "strided_indexing": [(' or "0"', ""), ('if stride != "0"', 'if "0" not in stride')],
    "collapse_dimensions": [
        (
            "merged[-1][1] == tuple(size * stride for stride in strides)",
            "merged[-1][1][0] == size * strides[0]",
        ),
        ("size * stride for", "merged[-1][0] * stride for"),
    ],
    "reduction_kernel": [
        ("'-INFINITY'", "'0'"),
        ("maximum_float(", "fmax("),
        ("minimum_float(", "fmin("),
        ("minimum_float({}, {})", "{0} < {1} ? {0} : {1}"),
        ("maximum_float({}, {})", "{1} > {0} ? {1} : {0}"),
        ("'INFINITY'", "'FLT_MAX'"),
        ("{shape[-1]}", "{shape[1]}"),
        ("-INFINITY", "-FLT_MAX"),
        ("next(filter(is_reduction, group.nodes)).inputs", "group.inputs"),
        ("('1', ", "('0', "),
    ],
    "cache_key": [
        (", x.strides", ""),
        ("x.dtype, ", ""),
        ("x.dtype, ", "x.dtype.kind, "),
        ("x.strides", "x.strides, x.tobytes()"),
        ("x.strides", "x.flags.c_contiguous, x.flags.f_contiguous"),
    ],
    "memory_planner": [
        (
            "other_first <= last and first <= other_last",
            "other_first < last and first < other_last",
        ),
        ("other_first <= last and first <= other_last and ", ""),
        (
            "ceiling_divide(offsets[other] + other_size, ALIGNMENT) * ALIGNMENT",
            "offsets[other] + other_size",
        ),
    ],
    "fusion_policy": [
        ("    group_of = {", "    return [pairs]\n    group_of = {"),
        ("    group_of = {", "    return [pairs[::-1]]\n    group_of = {"),
        ("best = max(", "best = min("),
    ],
    "derivative_rule": [
        ("-per_unit", "per_unit"),
        ("g / b", "1 / b"),
        ("* y", "* a"),
        ("-per_unit * y", "-g * y * y / a"),
    ],
    "undo_broadcast": [
        ("if size != own[axis]", "if axis < extra"),
        ("(1,) * extra + shape", "shape + (1,) * extra"),
    ],
    "split_loop": [("factor * loops[at][1]", "factor"), ("{dimension}{number}", "{dimension}1")],
    "reorder_loops": [
        ("if outer and ", "if outer in moved and "),
        ("iter(moved)", "iter(sorted(moved))"),
    ],
    "tile_schedule": [('"i", 16', '"i", 8'), ('bind(nest, "i1", "task")', "nest")],
    "product_schedule": [
        ('min(math.ceil(nest.size("j") / 16), 4)', "4"),
        ("24 // vectors", "48 // vectors"),
    ],
    "tree_reduction": [("(live + 1) // 2", "live // 2"), ("(live - gap, gap)", "(gap, gap)")],
    "gpu_schedule": [("if nest.reduces_innermost", "if True"), ('"r", 32', '"r", 16')],
    "cost_model": [(", 4) +", ") +"), ('math.ceil(tasks / cpu["cores"])', 'tasks / cpu["cores"]')],
    "autotuner": [("budget / 4", "budget"), ("len(costs) == budget", "len(costs) > budget")],
    "attention_schedule": [
        ('online(split(nest, "r", 16), "r1")', 'bound(nest, "r", nest.size("r"))'),
        ('cache(online(split(nest, "r", 16), "r1"), scores)', 'online(split(nest, "r", 16), "r1")'),
    ],
    "decompose": [
        ('op("not_equal", y, y)', 'op("less", y, y)'),
        ('op("mul", y, -1)', 'op("neg", y)'),
    ],
}


def wrong_answers(id):
    right = reference_answer(id)
    for old, new in MISTAKES[id]:
        assert old in right, old
        yield right.replace(old, new)
