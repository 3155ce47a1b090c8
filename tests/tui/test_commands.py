import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import minifuser as mf
from compare import assert_same, counting, noise
from minifuser_tui.cli import app
from minifuser_tui.examples import example_names
from processes import NO_DRIVER, needs_posix, run_python

MODEL = """\
import numpy as np
import minifuser as mf
from its_neighbour import twice

print("loading")

def forward(x, scale=1.0):
    return twice(x) * scale + 1  # [bold]é[/bold] :smile:

def pair(x):
    return x + 1, {"top": x.max()}

@mf.jit(options=mf.Options(skip=["fuse"]))
def unfused(x):
    return x * x + 1

def branches(x):
    return x if x.sum() > 0 else -x

def sorts(x):
    return np.sort(x + 1)  # [bold]é[/bold] :smile:

def mismatched(x, y):
    return twice(x) + y

def fails_next_door(x):
    return twice(None)

@mf.jit(options=mf.Options(products="blas"))
def in_blas(x):
    return x @ x + 1

def wrong_pass(graph):
    return mf.parse(str(graph).replace("= add(", "= sub("))
"""


@pytest.fixture(autouse=True)
def _files(folder):
    (folder / "model.py").write_text(MODEL, encoding="utf-8")
    (folder / "its_neighbour.py").write_text("def twice(x):\n    return x * 2\n")
    (folder / "broken.py").write_text("def f(x:\n")
    (folder / "bad.ir").write_text("graph(%x : f32[2]):\n  %y = tanh(%z)\n  return (%y)")
    (folder / "untyped.ir").write_text("graph(%x : Tensor):\n  %y = tanh(%x)\n  return (%y)")
    (folder / "empty.npy").write_bytes(b"")
    np.save(folder / "x.npy", noise(3, 4))
    np.save(folder / "objects.npy", np.array([{}]), allow_pickle=True)


def command(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "\x1b" not in result.output
    return result


@pytest.mark.kernel
def test_the_demo_shows_every_stage():
    with counting() as grown:
        shown = command("demo").stdout
    for part in (
        "def lstm_cell",
        "= sigmoid(%f)",
        "FusionGroup_0",
        "void fused(",
        "agrees",
        "GB/s",
    ):
        assert part in shown
    assert grown.launches and not grown.fallbacks


def test_examples_are_listed_one_to_a_line():
    assert [line.split()[0] for line in command("examples").stdout.splitlines()] == example_names()


@pytest.mark.kernel
def test_run_reads_files_and_negative_numbers_and_saves_its_result():
    with counting() as grown:
        assert "It agrees with NumPy." in command("run model.py:forward x.npy -0.5 -o y.npy").stdout
    assert grown.launches == 1
    assert_same(np.load("y.npy"), noise(3, 4) * 2 * -0.5 + 1)


@pytest.mark.kernel
def test_the_seed_decides_made_up_inputs():
    def results(seed):
        command(f"run model.py:pair f32[2,3].T --seed {seed} -o out.npz")
        with np.load("out.npz") as saved:
            return dict(saved)

    assert list(results(1)) == ["result_0", "result_1_top"]
    assert results(1)["result_0"].shape == (3, 2)
    assert results(1)["result_1_top"] == results(1)["result_1_top"] != results(2)["result_1_top"]


@pytest.mark.kernel
@pytest.mark.parametrize("name", ["run", "bench", "report"])
def test_a_mismatch_names_the_first_wrong_step_and_sets_the_status(name):
    line = f"{name} model.py:forward x.npy --replace simplify=model.py:wrong_pass"
    assert "Mismatch, first in simplify. result at [" in command(line, status=1).stderr


@pytest.mark.kernel
def test_run_can_check_each_step():
    rows = command("run model.py:forward x.npy --steps").stdout.splitlines()
    cells = [re.split("  +", row)[:2] for row in rows if row.startswith(("fuse", "kernel"))]
    assert cells[:2] == [["fuse", "exact"], ["kernel 0, step 0 (naive)", "exact"]]
    assert cells[-1] == ["kernel 0", "exact"]


def test_a_fallback_runs_with_a_warning_but_cannot_be_drawn():
    assert (
        "ran as plain NumPy: model.py:18: a branch" in command("run model.py:branches x.npy").stderr
    )
    assert "a branch" in command("explain model.py:branches x.npy").stdout
    assert "a branch" in command("draw model.py:branches x.npy", status=2).stderr


@pytest.mark.kernel
def test_bench_times_three_engines():
    rows = command("bench model.py:forward f32[100]").stdout.splitlines()[2:]
    assert [row[:25].split() for row in rows] == [
        ["NumPy"],
        ["one", "kernel", "an", "op", "3"],
        ["fused", "1"],
    ]


def kernel_count(flags):
    return len(json.loads(command(f"explain {flags} --json").stdout)["kernels"])


def test_flags_give_options_and_a_jitted_function_keeps_its_own():
    assert kernel_count("softmax") == 1
    assert kernel_count("softmax --skip fuse") == 5
    assert kernel_count("softmax --forbid e,sum") == 2
    assert kernel_count("model.py:unfused f32[2]") == 2
    assert "__local" in command("explain softmax --kernels --schedule gpu").stdout


def test_explain_says_once_who_computes_each_product_and_why():
    text = command("explain two_layer_network").stdout
    assert "Products\n  %matmul, %matmul.1: each in a kernel\n    Other work fuses" in text
    assert "product_loops (unsupported, " in text
    text = command("explain matmul --products blas").stdout
    assert "Products\n  %matmul: in BLAS\n    The options keep" in text
    assert re.findall(r"  (.*): blas \(", text) == ["%matmul and %add"]
    assert re.search(r"fuse +\d+ +1 ", text)


def test_the_products_flag_overrides_a_jitted_functions_own_choice():
    def calls(flags):
        return len(json.loads(command(f"explain {flags} --json").stdout)["library_calls"])

    assert calls("model.py:in_blas f32[4,4]") == 1
    assert calls("model.py:in_blas f32[4,4] --products kernel") == 0


def test_json_has_the_steps_and_the_decisions():
    data = json.loads(command("explain unfused_cycle --json").stdout)
    assert (data["steps"][0]["name"], len(data["library_calls"])) == ("trace", 1)
    assert {"merged", "illegal", "unsupported"} == {each["verdict"] for each in data["decisions"]}
    assert json.loads(command("explain gelu --step fuse --json").stdout)["kernels"] == 1


@pytest.mark.kernel
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_printed_step_is_a_program_that_brings_its_inputs(folder, encoding):
    text = command("explain heat_stencil f32[9,9] 0.1 --step fuse").stdout
    assert mf.parse(text).inputs[0].name == "u"
    (folder / "step.ir").write_text(text, encoding=encoding, newline="\r\n")
    assert "step: 7 ops to fuse, now 1 kernel" in command("run step.ir").stdout


@pytest.mark.kernel
def test_a_verdict_says_when_it_rests_on_little(folder):
    (folder / "thin.py").write_text(
        "import numpy as np\ndef forgets(x): x * 2\ndef undefined(x): return np.sqrt(x)\n"
    )
    assert "nothing to check" in command("run thin.py:forgets f32[3]").stdout
    assert "% of the results are NaN in both" in command("run thin.py:undefined f32[99]").stdout


def test_a_copy_of_an_example_brings_its_inputs(folder):
    from minifuser_tui.examples import softmax

    with open(softmax.__file__) as original:
        (folder / "mine.py").write_text(original.read())
    assert kernel_count("mine.py:softmax") == 1


def test_markup_in_the_users_source_stays_text():
    assert "# [bold]é[/bold] :smile:" in command("explain model.py:sorts x.npy").stdout


@pytest.mark.kernel
def test_draw_and_report_name_their_files_after_the_program(folder):
    assert command("draw softmax -o -").stdout.startswith("digraph")
    assert command("draw model.py:forward f32[2]").stdout == "Wrote forward.svg\n"
    assert command("report untyped.ir f64[3]").stdout == "Wrote untyped.html\n"
    assert "%y = tanh(%x)" in (folder / "untyped.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run sofmax", "no example 'sofmax'. Did you mean softmax?"),
        ("run missing.py:f", "cannot read missing.py: No such file"),
        ("run model.py:backward", "no function 'backward'. It has: forward, pair, unfused"),
        ("run model.py", "name a function"),
        ("run broken.py:f", 'broken.py", line 1'),
        ("run bad.ir", "bad.ir, line 2, column 13: %z is used before it is defined"),
        ("run untyped.ir", "takes (%x), but got 0 INPUTs"),
        ("run model.py:forward", "forward takes (x, scale=1.0), but got 0 INPUTs"),
        ("run softmax 1 2", "softmax takes (x), but got 2 INPUTs"),
        ("run softmax f33[2]", "bad INPUT 'f33[2]': the dtypes are bool, "),
        ("run softmax f32[2x3]", "whole sizes, with commas"),
        ("run softmax f32[2, 3]", "quote it if it has spaces"),
        ("run softmax f32[999999,999999]", "a made-up input may take 4.0 GB"),
        ("run softmax data.csv", "an INPUT is like"),
        ("run softmax missing.npy", "cannot read missing.npy: No such file"),
        ("run softmax objects.npy", "holds Python objects"),
        ("run softmax empty.npy", "not a whole array from np.save"),
        ("run softmax --fast", "there is no option --fast"),
        ("run softmax --device abacus", "matches no OpenCL device"),
        ("run softmax --skip fusion", "no pass 'fusion'"),
        ("run softmax --forbid e", "expected --forbid A,B"),
        ("run softmax -o nowhere/y.npy", "there is no folder nowhere"),
        ("run softmax -o y.txt", "end its name with .npz or .npy"),
        ("explain softmax --step parse", "no step 'parse'"),
        ("explain softmax --loops --kernels", "give --kernels or --loops, not both"),
        ("report softmax -o model.py", "end its name with .html"),
        ("run softmax --wrong-pass --skip simplify", "takes the place of simplify"),
        ("run gelu f32[2]", "or _ for the program's own"),
    ],
)
def test_bad_input_is_one_clear_message(line, message):
    result = command(line, status=2)
    assert message in result.stderr and result.stdout == ""
    assert "Traceback" not in result.stderr and "minifuser_tui" not in result.stderr


@pytest.mark.parametrize("name", ["run", "explain", "bench", "draw", "report"])
def test_an_exception_shows_the_users_frames_and_none_of_ours(name):
    complaint = command(f"{name} model.py:mismatched f32[2] f32[3]", status=2).stderr
    assert 'model.py", line 24, in mismatched\n    return twice(x) + y' in complaint
    assert "ValueError" in complaint and complaint.count("File ") == 1


def test_an_exception_in_a_neighbour_shows_its_frame_first():
    frames = command("run model.py:fails_next_door 1", status=2).stderr.split("File ")[1:]
    assert ["its_neighbour.py" in frame for frame in frames] == [True, False]


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("run model.py:pair x.npy -o kept.npy", 2),
        ("run model.py:forward x.npy -o kept.npy --replace simplify=model.py:wrong_pass", 1),
        ("draw model.py:branches x.npy -o kept.svg", 2),
    ],
)
def test_a_failure_leaves_an_existing_output_whole(folder, line, status):
    for name in ("kept.npy", "kept.svg"):
        (folder / name).write_text("precious")
    before = set(folder.glob("*.*"))
    command(line, status)
    assert {(folder / name).read_text() for name in ("kept.npy", "kept.svg")} == {"precious"}
    assert set(folder.glob("*.*")) == before


@needs_posix
def test_a_full_disk_leaves_an_existing_output_whole(folder):
    (folder / "kept.dot").write_text("precious")
    script = """
        import resource, signal
        from minifuser_tui.cli import app
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        app(["draw", "softmax", "-o", "kept.dot"])
    """
    process = run_python(NO_DRIVER, script, PYTHONDONTWRITEBYTECODE="1")
    assert (process.returncode, (folder / "kept.dot").read_text()) == (2, "precious")
    assert "cannot write kept.dot: File too large" in process.stderr


def test_help_version_and_completion_import_nothing_heavy():
    script = """
        import sys
        from minifuser_tui.cli import app
        try:
            app({}, prog_name="minifuser")
        finally:
            assert not {{"numpy", "minifuser", "textual"}} & set(sys.modules)
    """
    assert "minifuser draw lstm_cell" in run_python(script.format(["draw", "--help"])).stdout
    version = run_python(script.format(["--version"]))
    assert version.stdout.startswith("minifuser 0.") and version.returncode == 0
    shell = {"_MINIFUSER_COMPLETE": "complete_bash", "COMP_WORDS": "minifuser run l"}
    completed = run_python(script.format([]), COMP_CWORD="2", **shell)
    assert (completed.stdout.split(), completed.stderr) == (
        ["lstm_cell", "layer_norm", "lstm_gradient"],
        "",
    )


@needs_posix
@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_asks_for_none(no_color, is_coloured):
    reader, terminal = os.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    arguments = [sys.executable, "-m", "minifuser_tui", "explain", "relu_tanh", "--step", "trace"]
    subprocess.run(arguments, stdout=terminal, env=environment, check=True)
    assert (b"\x1b[36m" in os.read(reader, 10_000)) == is_coloured
    for descriptor in (reader, terminal):
        os.close(descriptor)


@pytest.mark.parametrize("damage", [b"(", b"\0", b"'", b"[", b"\xff", b"}"])
def test_a_damaged_header_blames_the_file(folder, damage):
    whole = (folder / "x.npy").read_bytes()
    for at in (10, 12, 44, 63):
        (folder / "bad.npy").write_bytes(whole[:at] + damage + whole[at + len(damage) :])
        assert "cannot read bad.npy: it is not" in command("run softmax bad.npy", 2).stderr


@pytest.mark.kernel
@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_need_not_be_utf8(folder):
    name = os.fsdecode(b"caf\xe9")
    (folder / f"{name}.py").write_text("def f(x):\n    return x * 2 + 1\n")
    command(f"export {name}.py:f f32[3] -o {name}.mfz")
    for program in (f"{name}.py:f f32[3]", f"{name}.mfz"):
        for line in ("run {}", "explain {}", "draw {} -o a.svg", "report {} -o a.html"):
            command(line.format(program))
    assert "caf?" in (folder / "a.html").read_text("utf-8")


@pytest.mark.kernel
def test_a_pipe_gets_utf8_where_the_default_is_a_code_page():
    script = "from minifuser_tui.cli import app; app(['demo'])"
    process = run_python(script, PYTHONIOENCODING="cp1252")
    assert process.returncode == 0 and "█" in process.stdout
