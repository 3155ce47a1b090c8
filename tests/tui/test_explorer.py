"""Each feature, driven by keys and clicks, and judged by the text on the screen.

To accept a changed screen: UPDATE_SNAPSHOTS=1 pytest tests/tui/test_explorer.py
"""

import ast
import asyncio
import functools
import re
import threading
from pathlib import Path

import numpy as np
import pytest
from textual import actions, events

import minifuser as mf
from compare import counting
from explorer_user import LARGE, SMALL, User, assert_matches_snapshot, exploring
from minifuser_tui.explorer.app import Explorer
from minifuser_tui.explorer.loaded import Loaded
from minifuser_tui.programs import Request

pytestmark = pytest.mark.kernel

CELL = Request("lstm_cell", ["f32[8,16]"] * 5, schedule="cpu")
MODEL = """\
import numpy as np

def model(x):
    y = np.exp(x) * 1  # [bold]é[/bold] [/nothing]
    return np.sort(y) + y
"""
WRONG_ANSWER = """\
import minifuser as mf

def without_dead_code(graph):
    return mf.parse(str(graph).replace("= add(", "= sub("))
"""


in_model = functools.partial(
    exploring, Request("model.py:model", ["f32[4,5]"]), files={"model.py": MODEL}
)


@exploring(
    Request("gate.py", ["f32[3,4]"], script=True),
    files={"gate.py": "def gate(x):\n    return F.silu(x) * 2\n"},
)
async def test_a_script_shows_its_own_lines_and_reloads(user):
    assert "return F.silu(x) * 2" in user.screen
    assert "= tanh(%x)" in await user.save("gate.py", "def gate(x):\n    return x.tanh()\n")


@exploring(Request("printed_gate"))
async def test_a_printed_graph_shows_its_own_lines(user):
    assert "aten::" in user.screen


@exploring(Request("saved.mfz"))
async def test_a_saved_function_opens_once_it_is_there(user):
    mf.export(lambda x: x * x + 1, np.ones(3, np.float32)).save("saved.mfz")
    await user.pilot.pause(0.7)
    await user.wait()
    assert "= mul(%x, %x)" in user.screen


@exploring(
    Request("lstm_cell", ["f32[8,16]"] * 5, course="dead_code.py"),
    files={"dead_code.py": WRONG_ANSWER},
)
async def test_a_students_exercise_runs_and_its_first_divergence_is_marked(user):
    assert "✗ differs" in user.screen
    assert "dead_code✗" in await user.press("d")
    assert "✓ as NumPy" in await user.save("dead_code.py", "def without_dead_code(g): return g")


@exploring(Request("lstm_gradient", ["f32[8,16]"] * 7), step="differentiate")
async def test_backward_nodes_are_marked(user):
    assert "∂ %d_" in user.screen and "∂ %cy" not in user.screen


@exploring(CELL, SMALL)
async def test_snapshots_at_80_by_24(user):
    assert_matches_snapshot("first_screen", user.screen)
    assert_matches_snapshot("growing_groups", await user.press(*"]" * 8, *["right"] * 4))
    assert_matches_snapshot("what_if", await user.press("o"))


@exploring(Request("unfused_cycle", ["i32[4,4]", "f64[4,4]"], schedule="gpu"), (120, 30))
async def test_snapshot_of_the_wide_layout(user):
    await user.press(*"]" * 9, "tab", "down", "down", "down")
    assert_matches_snapshot("wide", re.sub(r".* NumPy[:'].*", "", user.screen))


@exploring(Request(""), SMALL)
async def test_without_a_program_the_examples_can_be_searched(user):
    assert "relu_tanh" in user.screen
    assert "No example matches" in await user.press(*"zzz")
    screen = await user.press("ctrl+u", *"columns")
    assert "unfused_axes" in screen and "relu_tanh" not in screen
    assert "unfused_axes  4 nodes" in await user.press("enter")
    assert "softmax  5 nodes" in await user.press("e", *"softm", "enter")


@in_model()
async def test_a_step_shows_its_purpose_and_what_it_changed(user):
    assert "model  5 nodes · 3 kernels" in user.screen
    assert "No change here. Work out now" in await user.press("]")
    screen = await user.press("right")
    assert "1 removed, 2 rewritten. Drop work that changes nothing" in screen
    assert "- %y : f32[4,5] = mul(%exp, %const)" in screen and re.search(r"~.*%sort =", screen)
    assert "(fold_constants)✓  simplify✓" in screen and "4 nodes · 2 kernels" in screen
    assert "Record each operation" in await user.press("left")
    assert "Drop work that" in await user.press("right")  # It passes over fold_constants.
    await user.click("dead_code")
    assert "Remove what no result needs" in user.screen


def test_no_action_is_parsed_once_threads_may_be_parsing_too(monkeypatch):
    async def run():
        actions.parse.cache_clear()
        explorer, parsed = Explorer(CELL), []
        monkeypatch.setattr(ast, "literal_eval", parsed.append)
        async with explorer.run_test(size=LARGE) as pilot:
            user = User(pilot)
            await user.wait()
            await user.press("right", "]", "end", "home", "down", "shift+right")
            await user.click("dead_code")
            assert "Remove what no result needs" in user.screen
            await user.press(*"]" * 5, "right", "down")
            await user.click("naive")
            for dialog in ("o", "e", "ctrl+p"):
                await user.press(dialog, "shift+home", "down", "up", "escape")
        assert parsed == []

    asyncio.run(run())


@exploring(CELL, step="fuse")
async def test_groups_grow_one_decision_at_a_time(user):
    for decided in range(9):
        screen = user.screen
        sizes = [int(size) for size in re.findall(r"group: (\d+) ops", screen)]
        assert sum(sizes) - len(sizes) == decided
        assert f"Decision {decided} of 8." in screen and f"· {9 - decided} kernel" in screen
        await user.press("right")
    assert "3.6 kB moved" in screen and "3.6 kB moved" in user.screen
    assert "Kernel 0: 9 ops ✓" in user.screen
    assert "Decision 0 of 8." in await user.press("[")


@exploring(CELL, step="kernels")
async def test_boxes_close_and_the_graph_can_be_shown_as_text(user):
    await user.click("%cy = add")
    screen = await user.press("enter")
    assert "▸ Kernel 0: 9 ops" in screen and "%cy = add" not in screen
    assert "%cy = add" in await user.press("a")
    assert "with FusionGroup_0 = graph(" in await user.press("i")
    assert "hy = np.tanh" not in await user.press("z")


@exploring(CELL, step="kernels")
async def test_the_naive_loops_come_first_and_are_linked_too(user):
    assert "for i in range(128):" in user.screen and "__kernel" not in user.screen
    await user.click("out_1[i] = ")
    assert re.findall(r"(%[\w.]+) =", user.marked("graph")) == ["%sigmoid.2", "%tanh.1", "%hy"]
    assert "hy = np.tanh" in user.marked("source") and "cy = cx" not in user.marked("source")
    assert "OpenCL, cpu" in await user.press("v") and "mul_13 = " in user.marked("kernels")


@exploring(Request("layer_norm", ["f32[4,8]", "f32[8]", "f32[8]"]), SMALL)
async def test_at_80_by_24_each_press_shows_a_change_and_code_has_room(user):
    source, kernels = (user.app.screen.query_one(name) for name in ("#source", "#kernels"))
    assert (source.size.height, kernels.size.height) == (5, 0)
    assert "3 removed, 2 rewritten." in await user.press("right")
    await user.click("%sub = ")
    assert "naive loops · sub_7 = in_0[i, r] - div_6" in user.screen
    assert "variance = " in user.marked("source") and "return (x - mean)" in user.marked("source")
    assert "Decision 1 of" in await user.press("right", "right")
    screen = await user.press("escape", "]")
    assert (source.size.height, kernels.size.height) == (0, 5) and "inf" not in screen
    assert "def layer_norm" in await user.press("tab")


@exploring(CELL, step="kernels")
async def test_choosing_in_any_pane_lights_up_the_other_two(user):
    await user.press("v")
    for text in ("%hy = mul", "mul_13 = ", "hy = np.tanh"):
        await user.click(text)
        assert "hy = np.tanh" in user.marked("source") and "cy = cx" not in user.marked("source")
        assert "%hy = mul" in user.marked("graph") and "%cy = add" not in user.marked("graph")
        assert "mul_13 = " in user.marked("kernels") and "add_10 = " not in user.marked("kernels")
    assert "%tanh.1 = tanh" in user.marked("graph")  # A line of source lights all its nodes.
    await user.press("up")
    assert "%cy = add" in user.marked("graph") and "add_10 = " in user.marked("kernels")


@exploring(Request("relu_tanh", ["i8[2,3].T", "2"]))
async def test_a_chosen_node_shows_its_type_and_values_and_stays_chosen(user):
    await user.click("%total = add")
    a = user.app.screen.viewer.loaded.call.args[0]
    assert "%total : i8[3,2], strides [1, 3], from relu_tanh.py:7" in user.screen
    assert f"values: {', '.join(map(str, (a + 2).flat))}\n" in user.screen
    await user.press(*"]" * 9)
    assert re.search(r"▶.*%total = add", user.marked("graph"))


@exploring(Request("unfused_cycle", ["f32[4,4]"] * 2), SMALL)
async def test_why_not_gives_the_reason_the_cost_and_the_lines(user):
    screen = await user.press("w")
    assert "Not fused, %a and %add: cycle (illegal), costing 128 B." in screen
    assert "unfused_cycle.py:7: a = np.tanh(x * w)" in screen
    assert "not fused with %a: cycle" in screen
    assert "not fused with %b: %b is a library call" in screen
    assert "%a and %b: library_call (unsupported)" in await user.press("w")


@exploring(CELL)
async def test_the_wrong_pass_is_off_until_asked_for_and_is_then_caught(user):
    assert "Nothing differs from NumPy" in await user.press("d")
    assert "✗ differs" in await user.press("b")
    screen = await user.press("d")
    assert "(fold_constants)✓  simplify✗" in screen and "fast_math runs in place" in screen
    assert re.search(r"✗ result\[\d\] at \[\d+, \d+\] is .* and NumPy's is", screen)
    screen = await user.press("c")
    assert re.search(r"simplify +✗ FAIL +\d", screen) and re.search(r"kernel 0 +✓", screen)
    assert re.search(r"index +ours +NumPy's", screen) and re.search(r">256 ULP +\d+% █", screen)
    assert "Every element is exactly NumPy's" in await user.press("up")
    assert "Work out now" in await user.press("enter")
    assert "✓ as NumPy" in await user.press("b")


@exploring(CELL)
async def test_timing_shows_three_bars(user):
    with counting() as grown:
        screen = await user.press("t")
    assert grown.launches
    for engine in ("NumPy", "one kernel an op +9", "fused +1"):
        assert re.search(rf"{engine} .* \d+\.\d+x .*█", screen)


@exploring(CELL, step="kernels")
async def test_what_if_the_inputs_were_otherwise(user):
    await user.press("o")
    assert "the dtypes are bool" in await user.retype("f17[2]")
    screen = await user.retype("f16[32,16].T")
    assert screen.count("= input  f16[16,32]") == 5
    assert re.search(r"kernels 1 → 1 · moved 3.6 kB → 7.2 kB · time [\d.]+ ms → [\d.]+ ms", screen)
    await user.press("o")
    await user.click("change equal")
    await user.press("up", "up")
    screen = await user.retype("f32[3]")
    assert "do not broadcast" in screen
    assert "last good compilation" in screen and "f16[16,32]" in screen
    assert "broadcast" not in await user.press("escape")


@exploring(CELL, step="kernels")
async def test_what_if_a_pass_the_schedule_or_the_device_were_otherwise(user):
    await user.press("o")
    await user.click("▌ fuse")
    assert "▐ ▌ fuse" in user.screen
    screen = await user.press("down", "down", "enter", "down", "enter", "ctrl+s", "v")
    assert "kernels 1 → 9" in screen and "gpu schedule" in screen and "get_local_id" in screen
    await user.press("o", "up", "enter", "down", "enter", "ctrl+s")
    await user.press("s")
    assert "--device 0 --schedule gpu --skip fuse" in user.app.screen.command


@exploring(Request("matmul", ["f32[4,4]", "f32[4,4]", "f32[4]"]), step="fuse")
async def test_a_product_says_who_computes_it_and_what_if_blas_did(user):
    screen = await user.press(*["right"] * 3)
    assert "%matmul: in a kernel. Other work fuses" in screen and "Merged" not in screen
    assert "First choose a node" in await user.press("f")
    await user.press("]", "o", "up", "up", "enter", "down", "enter", "ctrl+s")
    assert "· 1 kernel ·" in user.screen and "f32[4,4]  (BLAS)" in user.screen
    assert "%matmul: in BLAS. The options keep" in user.screen
    assert "%matmul and %add: blas (unprofitable)" in await user.press("w")
    await user.press("s")
    assert "--products blas" in user.app.screen.command


@exploring(CELL, step="kernels")
async def test_a_fusion_can_be_forbidden_and_allowed_again(user):
    assert "First choose a node" in await user.press("f")
    await user.click("%tanh.1 = tanh")
    screen = await user.press("f")
    assert "kernels 1 → 2" in screen and "%cy and %tanh.1: forbidden" in screen
    assert "kernels 2 → 1" in await user.press("f")
    screen = await user.press("[", "right", "f")  # On a merge, it goes to see the outcome.
    assert "kernels 1 → 2" in screen and "%sigmoid and %mul: forbidden" in screen


@in_model(step="simplify")
async def test_saving_the_file_reloads_it_and_an_error_keeps_the_last_good_one(user):
    assert "# [bold]é[/bold] [/nothing]" in user.screen
    await user.click("%sort = ")
    screen = await user.save("model.py", MODEL.replace("np.exp", "np.sin"))
    assert "%sin = sin(%x)" in screen and "Drop work that" in screen
    assert re.search(r"▶.*%sort = ", screen)

    for broken, cause in (
        (MODEL.replace("* 1", "* ["), "SyntaxError"),
        (MODEL.replace("* 1", "* x[9]"), "IndexError: index 9 is out of bounds"),
        (MODEL.replace("* 1", "* (1 if x.sum() else 2)"), "a branch needs the numbers"),
    ):
        screen = await user.save("model.py", broken)
        assert cause in screen and re.search(r"line [45]|model.py:4", screen)
        assert "last good compilation" in screen and "%sin = sin(%x)" in screen
    assert "last good" not in await user.save("model.py", MODEL)


@exploring(
    Request("main.py:f", ["f32[3]"]),
    files={
        "main.py": "from beside_it import g\ndef f(x):\n    return g(x) + 1\n",
        "beside_it.py": "from numpy import negative as g\n",
    },
)
async def test_saving_a_neighbour_reloads_too(user):
    assert "%abs = abs(%x)" in await user.save("beside_it.py", "def g(x):\n    return abs(x)\n")


@exploring(Request("model.py:model", ["f32[4,5]"]), files={"model.py": "raise SystemExit(3)"})
async def test_a_file_that_is_broken_from_the_start_can_be_mended(user):
    assert "SystemExit(3)" in await user.press(*"wcdbtofsiaz]", "right", "down", "enter", "escape")
    assert "model  5 nodes" in await user.save("model.py", MODEL)


@exploring(Request("model.py:model"), SMALL, files={"model.py": MODEL})
async def test_forgotten_inputs_can_be_given_in_the_app(user):
    assert "takes (x), but got 0 INPUTs" in user.screen and "press o" in user.screen
    await user.press("o")
    assert "%x = input  f32[2,2]" in await user.retype("f32[2,2]")


@exploring(CELL)
async def test_keys_that_arrive_together_do_no_harm(user):
    for opener, keys in (("c", ["enter"] * 2), ("o", ["enter"] * 2), ("escape", ["b"] * 2)):
        await user.press(opener)
        for key in keys:
            user.app.post_message(events.Key(key, None))
        await user.wait()
        assert "lstm_cell  9 nodes" in user.screen and "✓ as NumPy" in user.screen


@in_model(step="fuse")
async def test_everything_can_be_saved_and_the_command_opens_the_same_view(user):
    screen = await user.press("right", "s")
    command = "minifuser explore model.py:model 'f32[4,5]' --step fuse --decision 1"
    assert command in screen
    for suffix in (".svg", ".cl", ".ir", ".html"):
        assert f"Wrote model{suffix}" in await user.press("enter")
        await user.press("down")
    assert Path("model.cl").read_text().count("void fused(") == 2
    assert mf.parse(Path("model.ir").read_text()).nodes[0].kind == "FusionGroup"
    assert "<svg" in Path("model.svg").read_text(encoding="utf-8")
    assert "agrees with NumPy" in Path("model.html").read_text(encoding="utf-8")
    assert "model.svg exists. Press Enter again" in await user.press("enter")
    assert "there is no folder nowhere" in await user.retype("nowhere/[a].ir")


@exploring(CELL, SMALL)
async def test_help_the_palette_the_themes_and_quitting(user):
    assert "Go to the next edge that was not fused" in await user.press("question_mark")
    await user.press("escape", "ctrl+p", *"IR text")
    await user.pilot.pause(0.5)
    assert "graph, as text" in await user.press("enter")
    await user.press("l")
    assert not user.app.current_theme.dark
    await user.pilot.press("q")
    assert user.app.return_code == 0


def test_keys_answer_while_slow_work_runs(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(Loaded, "check", lambda self: release.wait(30))

    async def run():
        async with Explorer(CELL).run_test() as pilot:
            user = User(pilot)
            while "checking…" not in user.screen:
                await pilot.pause(0.02)
            await pilot.press("]")
            assert "Work out now" in user.screen and "checking…" in user.screen
            release.set()

    asyncio.run(run())


@in_model(size=SMALL)
async def test_the_profile_lists_each_kernel_and_call_and_stays_beside_the_graph(user):
    screen = await user.press("p")
    assert re.search(r"Kernel 1 .*s +\d+% +240 B", screen) and "%sort" in screen
    assert "At best this device moves" in screen
    screen = await user.press("escape")
    assert re.search(r"s, \d+% █.*Kernel 0", screen) and re.search(r"s, \d+% █.*%sort =", screen)
