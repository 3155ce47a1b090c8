"""A kernel's schedule, in the commands and in the explorer.

To accept a changed screen: UPDATE_SNAPSHOTS=1 pytest tests/tui/test_schedule_steps.py
"""

import asyncio
import functools
import json
import re
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from compare import counting
from explorer_user import LARGE, SMALL, User, assert_matches_snapshot, exploring
from minifuser.codegen.kernel import Kernel
from minifuser_tui.cli import app
from minifuser_tui.explorer.app import Explorer
from minifuser_tui.explorer.loaded import LoadedSchedule
from minifuser_tui.programs import Request
from processes import NO_DRIVER, run_python

pytestmark = [pytest.mark.kernel, pytest.mark.slow]

MINE = """\
from minifuser.loops import as_one_step, bind, split, vectorise

def schedule(nest):
    blocks = bind(split(nest, "i", 2), "i1", "task")
    blocks = as_one_step(nest, blocks, "[b]rows[/b]", "Two rows [/each] :smile:")
    return as_one_step(blocks, vectorise(blocks, "r"), "lanes", "Sixteen at once.")

def illegal(nest):
    return split(nest, "q", 2)

def forgets_to_return(nest):
    split(nest, "i", 2)
"""
OWN = Request("softmax", ["f32[6,40]"], replace=["schedule=mine.py:schedule"], schedule="cpu")
TWO_KERNELS = Request("unfused_axes", ["f32[4,5]"])
in_own_schedule = functools.partial(exploring, OWN, step="schedule", files={"mine.py": MINE})


@pytest.fixture
def command(folder):
    (folder / "mine.py").write_text(MINE, encoding="utf-8")

    def invoke(name, *flags, status=0):
        result = CliRunner().invoke(app, [name, *OWN.words(), *flags], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


def with_a_bug(monkeypatch, is_wrong):
    """The kernels that it chooses ignore the input in `x - max`."""
    right = Kernel.source.fget

    def source(kernel):
        text = right(kernel)
        return text.replace("= load_0 - ", "= 0 * load_0 - ") if is_wrong(kernel) else text

    monkeypatch.setattr(Kernel, "source", property(source))


def is_second_step(kernel):
    return len(kernel.nests[0].history) == 2


def test_explain_prints_each_step_with_its_changes_marked(command):
    text = command("explain", "--loops").stdout
    assert re.findall(r"step \d: (.*)", text) == ["naive", "[b]rows[/b]", "lanes"]
    assert "  Two rows [/each] :smile:\n    nest = split(nest, 'i', 2)\n" in text
    second = text.split("Kernel 0")[2].splitlines()
    assert [line[0] for line in second if line.startswith(("+", "-"))] == ["-", "+", "+"]


def test_json_has_each_kernels_steps(command):
    (kernel,) = json.loads(command("explain", "--json").stdout)["kernels"]
    last = kernel["steps"][-1]
    assert (last["name"], last["sentence"]) == ("lanes", "Sixteen at once.")
    assert last["calls"] == ["vectorise(nest, 'r')"] and "lanes(" in last["loops"]
    assert json.loads(command("explain", "--loops", "--json").stdout) == {"kernels": [kernel]}


def test_run_names_a_wrong_step_though_the_kernel_is_right(command, monkeypatch):
    with_a_bug(monkeypatch, is_second_step)
    command("run")
    result = command("run", "--steps", status=1)
    assert "Mismatch, first in kernel 0, step 1 ([b]rows[/b])." in result.stderr
    assert result.stdout.count("FAIL") == 1


def test_a_wrong_kernel_is_traced_to_its_first_wrong_step(command, monkeypatch):
    with_a_bug(monkeypatch, lambda kernel: kernel.nests[0].last_step)
    assert "first in kernel 0, step 1 " in command("run", status=1).stderr


def test_without_a_device_run_checks_tiny_steps_and_says_what_it_left_out():
    script = """
        from minifuser_tui.cli import app
        for shape in ("f32[3,20]", "f32[300,20]"):
            app(["run", "softmax", shape, "--steps"], standalone_mode=False)
    """
    _, tiny, large = run_python(NO_DRIVER, script).stdout.split("softmax: 5 ops")
    assert re.search(r"\(naive\) +(pass|exact)", tiny) and "The loop interpreter ran" in tiny
    assert re.search(r"\(naive\) +not run +with no device", large)
    assert "could not be checked" in large and "could not be checked" not in tiny


@pytest.mark.parametrize("name", ["run", "explain", "bench", "draw", "report"])
@pytest.mark.parametrize(
    ("function", "start"),
    [("illegal", "mine.py:9: split(nest, 'q', 2): "), ("forgets_to_return", "mine.py:11: ")],
)
def test_a_wrong_schedule_is_one_line_with_its_place(command, name, function, start):
    result = command(name, "--replace", f"schedule=mine.py:{function}", status=2)
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"Error: {start}") and result.stdout == ""


def test_bench_does_not_give_a_users_schedule_the_unfused_loops(command):
    assert "one kernel an op" in command("bench").stdout


def test_the_softmax_example_is_large_enough_for_the_tuned_schedule():
    (kernel,) = Request("softmax", schedule="cpu").load().compilation().kernels
    assert {"tasks", "vectorise", "cache"} <= {step.name for step in kernel.steps}


@in_own_schedule(size=SMALL, step="kernels")
async def test_the_arrows_go_into_the_schedule_and_back(user):
    assert "Press → for the schedule of kernel 0" in user.screen
    (kernel,) = user.app.screen.viewer.loaded.compilation.kernels
    assert not any("_source" in vars(step._kernel) for step in kernel.steps)
    assert "naive✓  [b]rows[/b]✓  lanes✓" in await user.press("right")
    assert_matches_snapshot("schedule", await user.press("right"))
    assert "step 2 of 2" in await user.press("right", "right")
    assert "void fused(" not in user.screen and "void fused(" in await user.press("tab")
    assert "more above" in await user.press("pagedown") and "float16" in user.screen
    await user.click("naive")
    assert "step 0 of 2" in user.screen and "float16" not in user.screen
    assert "Kernel 0: 5 ops" in await user.press("left")
    assert "step 2 of 2" in await user.press("]", "]")
    assert "%x = input" in await user.press("[", "down")
    assert "▶" in user.screen  # The graph has the focus again.


@in_own_schedule(size=SMALL)
async def test_the_times_stay_while_stepping_and_become_bars_where_there_is_room(user):
    with counting() as grown:
        await user.press("t")
    assert grown.launches > 3
    for _ in range(3):
        assert len(re.findall(r"\d ms", user.screen)) == 3
        assert len(re.findall("x faster|x slower|no gain", user.screen)) == 2
        await user.press("right")
    await user.pilot.resize_terminal(*LARGE)
    await user.wait()
    assert len(re.findall(r"\d ms .*[█▏]", user.screen)) == 3
    assert "one kernel an op" in await user.press("[", "t")


@exploring(TWO_KERNELS, step="kernels")
async def test_the_chosen_box_or_n_says_whose_schedule(user):
    assert "next kernel" not in user.screen
    await user.click("Kernel 1")
    assert "schedule of kernel 1 · step 0" in await user.press("right")
    assert "unfused_axes 'f32[4,5]' --step schedule --decision 1 --kernel 1" in await user.press(
        "right", "s"
    )
    await user.press("down", "enter", "escape")
    step = user.app.screen.viewer.loaded.compilation.kernels[1].steps[1]
    assert Path("unfused_axes.cl").read_text() == step.source
    assert "schedule of kernel 0 · step 0" in await user.press("n")


def test_the_flags_open_a_step_of_a_schedule():
    async def run():
        async with Explorer(TWO_KERNELS, "schedule", 1, 7).run_test() as pilot:
            await User(pilot).wait()
            assert "schedule of kernel 1 · step 1" in User(pilot).screen

    asyncio.run(run())


@exploring(Request("f.py:f", ["f32[3]"]), step="schedule", files={"f.py": "def f(x): return x"})
async def test_a_program_without_a_kernel_has_no_schedule(user):
    assert "it has no schedule" in user.screen
    assert "Write each group as OpenCL" in await user.press("right", "n", "]")


@in_own_schedule()
async def test_saving_a_schedule_keeps_the_place_and_an_illegal_step_names_its_line(user):
    await user.press("right")
    screen = await user.save("mine.py", MINE.replace('"i", 2), "i1"', '"i", 3), "i1"'))
    assert "step 1 of 2" in screen and "nest = split(nest, 'i', 3)" in screen
    screen = await user.save("mine.py", MINE.replace('"i1", "task"', '"i9", "task"'))
    assert "mine.py:4: bind(nest, 'i9', 'task'): " in screen
    assert "nest = split(nest, 'i', 3)" in screen


def test_a_wrong_step_is_marked_and_d_goes_to_it(folder, monkeypatch):
    with_a_bug(monkeypatch, is_second_step)

    @in_own_schedule()
    async def scenario(user):
        assert "naive✓  [b]rows[/b]✗  lanes✓" in user.screen
        screen = await user.press("d")
        assert "step 1 of 2  ✗ differs" in screen and "and NumPy's is" in screen
        assert re.search(r"step 1 \(\[b\]rows\[/b\]\) +✗ FAIL", await user.press("c"))
        assert "step 2 of 2  ✓" in await user.press("down", "enter")

    scenario(folder)


def test_the_loops_can_be_stepped_through_while_the_steps_are_built(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(LoadedSchedule, "check", lambda self: release.wait(30))

    async def run():
        async with Explorer(TWO_KERNELS, "schedule").run_test() as pilot:
            user = User(pilot)
            while "for i in" not in user.screen:
                await pilot.pause(0.02)
            await pilot.press("right")
            assert "step 1 of" in user.screen and "checking…" in user.screen
            release.set()

    asyncio.run(run())


@exploring(Request("attention", schedule="cpu"), step="schedule")
async def test_long_loops_are_folded_around_their_changes_until_enter_is_pressed(user):
    await user.click("divide last")
    assert "lines as before" in user.screen and "Enter unfolds" in user.screen
    screen = await user.press("enter")
    assert "lines as before" not in screen and "Enter folds" in screen


@exploring(Request("softmax", ["f32[4,40]"], schedule="gpu"), SMALL, step="schedule")
async def test_g_shows_each_step_at_work_in_place_of_its_code(user):
    screen = await user.press("g")
    assert re.search(r"naive: (\d+) transactions for \1 loads", screen) and "range(" not in screen
    screen = await user.press("right", "right")
    assert "▪" * 8 + "▀" in screen and "local memory: a tree of 4 rounds" in screen
    assert "workers(" in await user.press("g")
