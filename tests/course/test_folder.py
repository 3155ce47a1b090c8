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

from course.answers import reference_answer, wrong_answers
from minifuser_course import check, isolation
from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.plan import lesson_files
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
    assert mine.read_text() == "# My work." and len([*Path("mine/lessons").iterdir()]) == 14


def test_lessons_set_only_the_exercises_of_the_plan():
    def lessons(folder):
        return "".join(path.read_text("utf-8") for path in sorted(Path(folder).glob("lessons/*")))

    command("course plan term.toml fold_constants profit_rule")
    command("course start short --plan term.toml")
    short = lessons("short")
    assert re.findall(r"## Exercise `(\w+)`", short) == ["fold_constants", "profit_rule"]
    assert "Work out now" in short and "Compute each thing once" not in short
    assert lessons("mine") == "".join(path.read_text("utf-8") for path in lesson_files())


def test_a_wrong_profit_rule_is_shown_both_costs():
    answer("profit_rule", [*wrong_answers("profit_rule")][2])
    shown = command("course check mine profit_rule", status=1)
    assert re.search(r"False, as fusing costs ([\d,]+) and storing \1\n", shown)


def test_progress_and_the_smallest_failure():
    answer("cycle_check", reference_answer("cycle_check"))
    answer("broadcasting", [*wrong_answers("broadcasting")][1])
    shown = command("course check mine", status=1)
    assert "1 of 19 passed, for 4 of 72 points" in shown and shown.count("not started") == 17
    for part in ("broadcast_shape((0,))", "Expected:\n    (0,)", "Got:\n    (1,)", "04_tracing.py"):
        assert part in shown
    assert "passed" in command("course check mine cycle_check")
    assert "Did you mean dead_code?" in command("course check mine deadcode", status=2)
    assert "has no course.toml" in command("course check nowhere", status=2)


def test_the_folder_is_a_pytest_suite():
    answer("cycle_check", reference_answer("cycle_check"))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="mine", capture_output=True)
    assert b"18 failed, 1 passed" in done.stdout


def test_a_folder_of_the_first_version_still_works():
    with zipfile.ZipFile(Path(__file__).parent / "version_1.zip") as archive:
        archive.extractall("old")
    for id in IDS:  # Each stub's imports and signature, with a body that raises.
        names = {"__name__": "stub"}
        exec(Path("old/exercises", f"{id}.py").read_text("utf-8"), names)
    answer("cycle_check", reference_answer("cycle_check"), "old")
    assert "1 of 19 passed" in command("course check old", status=1)


@pytest.mark.kernel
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
    ("body", "message"),
    [
        ("print('so far'); yield from ((", "SyntaxError"),
        ("print('so far\\x1b[2J')\n while True: pass", "endless loop"),
        ("hoard = []\n while True: hoard.append(b'x' * 10**7)", "It used over"),
        ("raise SystemExit", "SystemExit"),
        ("import os; os._exit(0)", "crashed"),
        ("return input()", "EOFError"),
    ],
)
def test_an_accident_gets_a_kind_message(body, message, monkeypatch):
    monkeypatch.setattr(isolation, "MAX_MEMORY_BYTES", 1 << 30)
    if message == "endless loop":
        Path("mine/course.toml").write_text("seconds = 6\n[points]\nbroadcasting = 1")
    answer("broadcasting", f"def broadcast_shape(*shapes):\n {body}\n")
    outcome = check("mine", "broadcasting")
    assert not outcome.passed and message in outcome.report and "\x1b" not in outcome.report


def test_a_kernel_that_crashes_costs_that_exercise_alone():
    answer(
        "elementwise_kernel", "def elementwise_kernel(g): return 'out_0[task + (1L << 44)] = 1;'"
    )
    answer("strided_indexing", reference_answer("strided_indexing"))
    shown = command("course check mine", status=1)
    assert "1 of 19 passed" in shown and "crashed" in shown and "the program `-x`" in shown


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
        rows = [row[:4] for row in csv.reader(file)]
    assert rows == [
        ["name", "total", "cycle_check", "dead_code"],
        ["'007", "0", "0", "0"],
        ["'=1+1", "2", "0", "2"],
        ["packed.zip", "", "", ""],
        ["é, one", "7", "7", "0"],
    ]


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
        subprocess.run(["bash", "grader/source/setup.sh"], check=True)
    else:
        os.symlink(sys.prefix, "grader/source/venv")
    subprocess.run(["bash", "grader/run_autograder"], check=True)
    tests = json.loads(Path("grader/results/results.json").read_text())["tests"]
    scores = [(each["name"], each["score"], each["max_score"]) for each in tests]
    assert scores == [("cycle_check", 7, 7), ("new_op", 2, 2), ("dead_code", 0, 2)]
