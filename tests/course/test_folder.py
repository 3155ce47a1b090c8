"""The student's commands and the instructor's, each exercise in a process of its own."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from course.answers import HORIZONTAL_FIRST, reference_answer, wrong_answers
from minifuser_course import check, exercises_in, gradescope, limits
from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.limits import Machine
from minifuser_course.outcome import Cause, Outcome, Status, failure
from minifuser_course.plan import Plan, lesson_files, whole_course
from minifuser_tui.cli import app
from processes import NO_DRIVER, run_python

# All that the first release's `course start` wrote, with that release's reference answers.
SOLVED = Path(__file__).parent / "version_1_solved.zip"


@pytest.fixture(autouse=True)
def _course(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command("course start mine")


def command(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def answer(id, text, folder="mine"):
    path = Path(folder, "exercises", f"{id}.py")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def test_starting_again_puts_back_what_is_missing_and_changes_nothing():
    mine = answer("dead_code", "# My work.")
    Path("mine/exercises/new_op.py").unlink()
    assert "1 new file" in command("course start mine")
    assert mine.read_text() == "# My work."
    assert len([*Path("mine/lessons").iterdir()]) == len(lesson_files())


def test_lessons_set_only_the_exercises_of_the_plan():
    def lessons(folder):
        return "".join(path.read_text("utf-8") for path in sorted(Path(folder).glob("lessons/*")))

    command("course plan term.toml fold_constants profit_rule")
    command("course start short --plan term.toml")
    short = lessons("short")
    assert re.findall(r"## Exercise `(\w+)`", short) == ["fold_constants", "profit_rule"]
    assert "Work out now" in short and "Compute each thing once" not in short
    assert lessons("mine") == "".join(path.read_text("utf-8") for path in lesson_files())


def test_a_handout_suggests_only_the_exercises_of_its_plan():
    command("course plan term.toml undo_broadcast cycle_check")
    command("course start short --plan term.toml")
    readme, tests = (Path("short", name).read_text() for name in ("README.md", "test_course.py"))
    assert {id for id in IDS if re.search(rf"\b{id}\b", readme + tests)} == {*exercises_in("short")}
    assert "course check . cycle_check " in readme and "pytest -k cycle_check" in tests


def test_a_wrong_profit_rule_is_shown_both_costs():
    answer("profit_rule", [*wrong_answers("profit_rule")][2])
    shown = command("course check mine profit_rule", status=1)
    assert re.search(r"False, as fusing costs ([\d,]+) and storing \1\n", shown)


def test_progress_and_the_smallest_failure():
    answer("cycle_check", reference_answer("cycle_check"))
    answer("broadcasting", [*wrong_answers("broadcasting")][1])
    shown = command("course check mine", status=1)
    assert f"1 of {len(IDS)} passed, for 4 of {sum(whole_course().points.values())} points" in shown
    assert shown.count("not started") == len(IDS) - 2 and "failed (wrong answer)" in shown
    for part in ("broadcast_shape((0,))", "Expected:\n    (0,)", "Got:\n    (1,)", "04_tracing.py"):
        assert part in shown
    assert "passed" in command("course check mine cycle_check")
    assert "Did you mean dead_code?" in command("course check mine deadcode", status=2)
    assert "has no course.toml" in command("course check nowhere", status=2)


def test_the_folder_is_a_pytest_suite():
    answer("cycle_check", reference_answer("cycle_check"))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="mine", capture_output=True)
    assert f"{len(IDS) - 1} failed, 1 passed".encode() in done.stdout


def test_a_folder_of_the_first_version_still_works():
    with zipfile.ZipFile(Path(__file__).parent / "version_1.zip") as archive:
        archive.extractall("old")
    for id in exercises_in("old"):  # Each stub's imports and signature, with a body that raises.
        names = {"__name__": "stub"}
        exec(Path("old/exercises", f"{id}.py").read_text("utf-8"), names)
    answer("cycle_check", reference_answer("cycle_check"), "old")
    assert "1 of 19 passed" in command("course check old", status=1)


@pytest.mark.kernel
@pytest.mark.slow
def test_a_solved_folder_of_the_first_version_still_passes_and_runs_programs():
    with zipfile.ZipFile(SOLVED) as archive:
        archive.extractall("class/old")
    command("course grade class --plan class/old/course.toml")
    with open("grades.csv", encoding="utf-8-sig", newline="") as file:
        assert [row[:2] for row in csv.reader(file)] == [["name", "total"], ["old", "72"]]
    for program in ("softmax f32[7,19]", "training_step"):
        assert "agrees" in command(f"run {program} --course class/old --steps")


@pytest.mark.slow
@pytest.mark.kernel
@pytest.mark.parametrize("number", range(1, 15))
def test_a_lesson_of_the_first_version_still_runs(number):
    with zipfile.ZipFile(SOLVED) as archive:
        archive.extractall("old")
    (lesson,) = Path("old/lessons").glob(f"{number:02}_*.py")
    done = run_python(f"import runpy; runpy.run_path({str(lesson)!r}, run_name='__main__')")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("body", "message", "cause"),
    [
        ("print('so far'); yield from ((", "SyntaxError", Cause.SYNTAX),
        ("print('so far\\x1b[2J')\n while True: pass", "endless loop", Cause.CPU_TIME),
        ("hoard = []\n while True: hoard.append(b'x' * 10**7)", "It used over", Cause.MEMORY),
        ("while True: print('x' * 10**6)", "printed without end", Cause.OUTPUT),
        ("raise SystemExit", "SystemExit", Cause.RAISED),
        ("import os; os._exit(0)", "crashed", Cause.CRASHED),
        ("return input()", "EOFError", Cause.RAISED),
        pytest.param(
            "import time\n while True: time.sleep(1)", "nothing", Cause.IDLE, marks=pytest.mark.slow
        ),
        pytest.param(
            "import os; os.kill(os.getpid(), 9)",
            "The system killed",
            Cause.KILLED,
            marks=pytest.mark.skipif(os.name != "posix", reason="Windows has no SIGKILL"),
        ),
    ],
)
@pytest.mark.slow
def test_an_accident_gets_a_kind_message(body, message, cause, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMORY_BYTES", 1 << 30)
    if cause in (Cause.CPU_TIME, Cause.IDLE):
        Path("mine/course.toml").write_text("seconds = 6\n[points]\nbroadcasting = 1")
    answer("broadcasting", f"def broadcast_shape(*shapes):\n {body}\n")
    outcome = check("mine", "broadcasting")
    assert outcome.cause is cause and message in outcome.report and "\x1b" not in outcome.report


@pytest.mark.slow
def test_a_right_answer_passes_however_long_it_waits_for_a_core():
    Path("mine/course.toml").write_text("seconds = 8\n[points]\ngrouping_loop = 1")
    busy_machine = "import time\nfor _ in range(20): time.sleep(0.5); sum(range(4_000_000))\n"
    answer("grouping_loop", busy_machine + reference_answer("grouping_loop"))
    assert check("mine", "grouping_loop").passed


def test_a_student_is_not_blamed_if_the_grader_cannot_start(monkeypatch):
    answer("cycle_check", reference_answer("cycle_check"))
    monkeypatch.setattr(limits, "MAX_MEMORY_BYTES", 1)
    outcome = check("mine", "cycle_check")
    assert outcome.cause is Cause.GRADER and "out of memory" in outcome.details


def test_a_kernel_that_crashes_costs_that_exercise_alone():
    answer(
        "elementwise_kernel", "def elementwise_kernel(g): return 'out_0[task + (1L << 44)] = 1;'"
    )
    answer("strided_indexing", reference_answer("strided_indexing"))
    shown = command("course check mine", status=1)
    assert f"1 of {len(IDS)} passed" in shown and "crashed" in shown and "the program `-x`" in shown


@pytest.mark.slow
def test_without_a_device_graph_exercises_pass_and_kernel_exercises_say_so():
    for id in IDS:
        answer(id, reference_answer(id))
    script = """
        from pathlib import Path
        from minifuser_course.exercises import IDS, exercise_named
        from minifuser_course.worker import judge
        for exercise in map(exercise_named, IDS):
            outcome = judge(exercise, Path(f"mine/exercises/{exercise.id}.py"), 7, len)
            expected = "needs a device" if exercise.needs_device else "passed"
            assert outcome.status == expected, outcome
    """
    done = run_python(NO_DRIVER, script)
    assert done.returncode == 0, done.stderr


@pytest.mark.kernel
def test_every_answer_at_once_runs_real_programs():
    for id in IDS:
        answer(id, reference_answer(id))
    for program in ("lstm_cell" + " f32[7,19]" * 5, "softmax f32[7,19]", "training_step"):
        assert "agrees" in command(f"run {program} --course mine --steps")
    assert "A replacement for reduction_kernel wrote it" in command("explain softmax --course mine")
    for exercise in map(exercise_named, IDS):
        shown = command(f"explain {exercise.example} --course mine/exercises/{exercise.id}.py")
        assert f"that ran: {exercise.id}." in shown
    assert "Not needed here: new_op" in command("explain gelu --course mine")


def test_a_picture_marks_the_first_divergence():
    answer(
        "reduction_kernel",
        next(wrong_answers("reduction_kernel")).replace("'0', '{} +", "'1', '{} +"),
    )
    command("draw softmax f32[7,19] --course mine -o picture.dot")
    assert "✗ Kernel 0" in Path("picture.dot").read_text("utf-8")


def test_buffers_that_overlap_are_marked():
    assert "is wrong" not in command("explain transformer_block --memory")
    answer("memory_planner", next(wrong_answers("memory_planner")))
    assert "✗ The plan is wrong" in command("explain transformer_block --memory --course mine")
    command("draw transformer_block --memory --course mine -o picture.dot")
    assert "share bytes, and both are live at step" in Path("picture.dot").read_text("utf-8")


def test_a_wrong_rule_is_blamed_on_its_own_step():
    answer("undo_broadcast", reference_answer("undo_broadcast").replace("g.sum(", "g.max("))
    assert "first in differentiate" in command("run training_step --course mine", status=1)


def test_grading_a_class():
    command("course plan term.toml cycle_check=7 dead_code")
    assert "exists" in command("course plan term.toml", status=2)
    command("course start handout --plan term.toml")
    assert "seed" in Path("term.toml").read_text()
    assert "seed" not in Path("handout/course.toml").read_text()
    assert len([*Path("handout/exercises").iterdir()]) == 2

    answer("cycle_check", reference_answer("cycle_check"), "class/é, one/nested")
    answer("dead_code", reference_answer("dead_code"), "class/=1+1")
    answer("cycle_check", "\0", "class/=1+1")
    Path("class/007").mkdir()
    Path("class/packed.zip").touch()
    command("course grade class --plan term.toml")
    with open("grades.csv", encoding="utf-8-sig", newline="") as file:
        rows = [*csv.reader(file)]
    assert [row[4:] for row in rows[:3]] == [
        ["notes", "causes"],
        ["cycle_check: missing; dead_code: missing"] * 2,
        ["cycle_check: failed", "cycle_check: syntax error"],
    ]
    assert {*map(len, rows)} == {6}
    assert [row[:4] for row in rows] == [
        ["name", "total", "cycle_check", "dead_code"],
        ["'007", "0", "0", "0"],
        ["'=1+1", "2", "0", "2"],
        ["packed.zip", "", "", ""],
        ["é, one", "7", "7", "0"],
    ]


def test_the_grades_give_each_cause():
    command("course plan term.toml cycle_check dead_code cache_key profit_rule fusion_policy")
    texts = {
        "cycle_check": "from minifuser.passes.legality import has_detour",
        "dead_code": "import a_module_of_my_own",
        "cache_key": "def cache_key(arrays): return 0",
        "fusion_policy": HORIZONTAL_FIRST,
    }
    for id, text in texts.items():
        answer(id, text, "class/ada")
    for folder in ("old", "new"):
        answer("profit_rule", "", f"class/ada/{folder}")
    command("course grade class --plan term.toml")
    with open("grades.csv", encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["notes"].count(": failed") == 5
    *causes, share = row["causes"].split("; ")
    assert causes == [
        "cycle_check: calls the reference",
        "dead_code: cannot be loaded",
        "cache_key: wrong answer",
        "profit_rule: two files",
    ]
    percent = re.fullmatch(r"fusion_policy: partial credit, (\d+)%", share)[1]
    assert float(row["fusion_policy"]) == pytest.approx(int(percent) / 10, abs=0.06)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[points]\ndeadcode = 1", "Did you mean dead_code?"),
        ("[points]\ndead_code = -1", "dead_code must be a number"),
        ("sead = 1\n[points]\ndead_code = 1", "the key 'sead'"),
        ("version = 2", "upgrade minifuser"),
        ('version = "1"', "not the number 1"),
        ("[points", "cannot read plan.toml"),
        ("", "at least one exercise"),
    ],
)
def test_a_wrong_plan_says_why(text, message):
    Path("plan.toml").write_text(text)
    assert message in command("course start other --plan plan.toml", status=2)
    assert not Path("other").exists()


@pytest.mark.parametrize("installs", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.skipif(os.name != "posix", reason="they are shell scripts")
def test_the_autograders_scripts_run(installs):
    command("course plan term.toml cycle_check=7 new_op dead_code")
    command("course autograder --plan term.toml")
    with zipfile.ZipFile("autograder.zip") as archive:
        archive.extractall("grader/source")
    for id in ("cycle_check", "new_op"):
        answer(id, reference_answer(id), "grader/submission")
    os.mkdir("grader/results")
    shutil.copy("grader/source/run_autograder", "grader")
    if installs:
        shutil.copy("grader/source/setup.sh", "grader")
        subprocess.run(["bash", "setup.sh"], cwd="grader", check=True)
    else:
        os.symlink(sys.prefix, "grader/source/venv")
    subprocess.run(["bash", "grader/run_autograder"], check=True)
    tests = json.loads(Path("grader/results/results.json").read_text())["tests"]
    scores = [(each["name"], each["score"], each["max_score"]) for each in tests]
    assert scores == [("cycle_check", 7, 7), ("new_op", 2, 2), ("dead_code", 0, 2)]


@pytest.mark.parametrize("script", ["setup.sh", "source/setup.sh"])
@pytest.mark.skipif(os.name != "posix", reason="they are shell scripts")
def test_the_setup_finds_its_files_from_either_folder(script, monkeypatch):
    command("course autograder --megabytes 3072 --minutes 20")
    with zipfile.ZipFile("autograder.zip") as archive:
        archive.extractall("grader/source")
    shutil.copy("grader/source/setup.sh", "grader")
    # One script stands in for python and pip. It installs nothing, but needs the same files.
    (python := Path("python3").resolve()).write_text(
        '#!/bin/sh\ncase "$*" in\n'
        '"-m venv venv") mkdir -p venv/bin; cp "$0" venv/bin/pip; cp "$0" venv/bin/python;;\n'
        'install*) test -f "$3";;\n*doctor) test -d "$PYTHONPATH";;\nesac\n'
    )
    python.chmod(0o755)
    monkeypatch.setenv("PATH", str(python.parent), prepend=os.pathsep)
    subprocess.run(["bash", script], cwd="grader", check=True)
    assert Path("grader/source/venv/bin/python").exists()
    assert "results.json 3072 20\n" in Path("grader/source/run_autograder").read_text()


@pytest.mark.parametrize(("loops", "seconds"), [(len(IDS) - 1, 5), (3, 25)])
def test_on_gradescope_endless_loops_leave_time_for_the_right_answers(loops, seconds, monkeypatch):
    needs = dict.fromkeys(IDS, 2) | dict.fromkeys(IDS[:loops], float("inf")) | {IDS[-1]: seconds}
    clock = [0]

    def on_half_a_core(folder, id, seed, limits):
        assert limits.memory_bytes < 700 << 20
        end = clock[0] + 2 * min(needs[id], limits.cpu_seconds)
        clock[0] = min(end, limits.deadline)
        if end > limits.deadline + 1e-6:
            return failure(id, Cause.DEADLINE, "")
        is_done = needs[id] <= limits.cpu_seconds
        return Outcome(id, Status.PASSED) if is_done else failure(id, Cause.CPU_TIME, "")

    monkeypatch.setattr(gradescope, "outcome_of", on_half_a_core)
    monkeypatch.setattr(gradescope, "monotonic", lambda: clock[0])
    machine, plan = Machine(0.5, 768 << 20), whole_course()
    results = gradescope.outcomes_within(Path(), plan, machine, 570)
    assert [each.id for each in results if each.passed] == [*IDS[loops:]] and clock[0] <= 570


def test_at_the_deadline_an_exercise_is_stopped_and_says_so():
    answer("cycle_check", reference_answer("cycle_check"))
    (outcome,) = gradescope.outcomes_within(
        Path("mine"), Plan({"cycle_check": 1}), Machine(1, 1e9), 0
    )
    assert outcome.cause is Cause.DEADLINE
