"""The command line: its arguments and its help. commands/ does the work.

Nothing heavy is imported until a command runs, so that `--help` and completion answer at once.
The flags that the commands share are the fields of `programs.Request`. A command hands it
`locals()`, from which it picks them by name, so they only look unused here.
"""

import io
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from minifuser_tui import course_cli
from minifuser_tui.examples import example_names

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(course_cli.course, name="course")


def _command(*examples: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    listed = "".join(f"\n  minifuser {example}" for example in examples)
    # An INPUT may be a negative number, which would otherwise be taken for an option.
    return app.command(
        epilog=f"\b\nExamples:{listed}",
        context_settings={"ignore_unknown_options": True},
    )


class Schedule(StrEnum):
    cpu = "cpu"
    gpu = "gpu"
    plain = "plain"


class Products(StrEnum):
    blas = "blas"
    kernel = "kernel"


def _complete_program(incomplete: str) -> list[str]:
    return [name for name in example_names() if name.startswith(incomplete)]


_PROGRAM_HELP = "An example's name, file.py:function, file.ir (ours or PyTorch's), or file.mfz."
_INPUT_HELP = (
    "'f32[128,128]' or 'f32[64,128].T' for made-up numbers, data.npy, or a number. "
    "Examples, typed IR and .mfz files bring their own."
)
Program = Annotated[
    str, typer.Argument(metavar="PROGRAM", help=_PROGRAM_HELP, autocompletion=_complete_program)
]
Inputs = Annotated[list[str] | None, typer.Argument(metavar="INPUT", help=_INPUT_HELP)]
Script = Annotated[
    bool, typer.Option("--script", help="Read PROGRAM, a .py file, as TorchScript. It is not run.")
]
Memory = Annotated[
    bool, typer.Option("--memory", help="Only the lifetimes of the working buffers.")
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, gpu, an index, or part of a device's name.")
]
Seed = Annotated[int, typer.Option(metavar="N", min=0, help="The seed of made-up inputs.")]
ScheduleOption = Annotated[
    Schedule | None,
    typer.Option("--schedule", help="Not the device's own. plain is untuned."),
]
ProductsOption = Annotated[
    Products | None,
    typer.Option(
        "--products", help="Who computes every matrix product.  [default: chosen for each]"
    ),
]
Skip = Annotated[
    list[str] | None, typer.Option(metavar="PASS", help="Leave out a pass. May be repeated.")
]
Forbid = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Keep two named values in separate kernels. May be repeated."),
]
Replace = Annotated[
    list[str] | None,
    typer.Option(metavar="PASS=FILE.py:FUNCTION", help="Run your own pass, or your own schedule."),
]
Course = Annotated[
    str | None,
    typer.Option(
        metavar="DIR|FILE", help="Compile with your answers to the exercises, or with one."
    ),
]
WrongPass = Annotated[
    bool,
    typer.Option("--wrong-pass", help="Add a pass that is wrong on purpose, to see it caught."),
]
Region = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="Of a function that is split, the region to show."),
]
Step = Annotated[str | None, typer.Option(metavar="NAME", help="Only the graph after this step.")]


def _output(help: str) -> Any:
    return typer.Option("-o", "--output", metavar="FILE", help=help, show_default=False)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        typer.echo(f"minifuser {version('minifuser')}")
        raise typer.Exit


@app.callback(
    epilog="\b\nExamples:\n  minifuser demo\n  minifuser explain softmax\n"
    "  minifuser run model.py:forward 'f32[64,128]' 0.5\n  minifuser draw lstm_cell -o cell.svg"
)
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fuse NumPy programs into OpenCL kernels, and see how and why."""
    # On Windows a pipe or a file would get cp1252, which has no bars or ticks. And a file's name
    # may hold bytes that are not text.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


@app.command(epilog="Example: minifuser demo --device pocl")
def demo(device: Device = None) -> None:
    """Follow an LSTM cell from its source to a running kernel."""
    from minifuser_tui.commands.demo import show_demo

    show_demo(device)


@app.command(epilog="Then try: minifuser explain softmax")
def examples() -> None:
    """List the built-in examples."""
    from minifuser_tui.commands.examples import list_examples

    list_examples()


@app.command(epilog="The status is 1 if no device works.")
def doctor() -> None:
    """Try each OpenCL device, and say what to install if none works."""
    from minifuser_tui.commands.doctor import examine

    examine()


@app.command(
    epilog="\b\nExamples:\n  minifuser generate 'Once upon a time'\n"
    "  minifuser generate 'Once upon a time' --model ./my-gpt2 --tokens 50\n\n"
    "It needs: pip install 'minifuser[gpt2]'. To see how it is compiled: minifuser explore gpt2"
)
def generate(
    prompt: Annotated[str, typer.Argument(metavar="PROMPT", help="The text to continue.")],
    model: Annotated[
        str, typer.Option(metavar="NAME", help="A GPT-2 on Hugging Face, or a folder.")
    ] = "distilbert/distilgpt2",
    tokens: Annotated[int, typer.Option(metavar="N", min=1, help="How many tokens to add.")] = 20,
    numpy: Annotated[bool, typer.Option("--numpy", help="Run it without compiling.")] = False,
    device: Device = None,
) -> None:
    """Continue a text with GPT-2, written in NumPy and compiled."""
    from minifuser_tui.commands.generate import continue_prompt

    continue_prompt(prompt, model, tokens, numpy, device)


@_command("run lstm_cell", "run model.py:forward 'f32[64,128]' weights.npy 0.5 -o results.npz")
def run(
    program: Program,
    inputs: Inputs = None,
    output: Annotated[Path | None, _output("Save the results, as .npz or, for one, .npy.")] = None,
    steps: Annotated[
        bool, typer.Option("--steps", help="Check each pass, schedule step and kernel too.")
    ] = False,
    script: Script = False,
    device: Device = None,
    seed: Seed = 0,
    schedule: ScheduleOption = None,
    products: ProductsOption = None,
    skip: Skip = None,
    forbid: Forbid = None,
    replace: Replace = None,
    course: Course = None,
    wrong_pass: WrongPass = False,
) -> None:
    """Run a program, and compare it with NumPy. The status is 1 on a mismatch."""
    from minifuser_tui.commands.run import run_program
    from minifuser_tui.programs import loaded

    with loaded(locals()) as call:
        run_program(call, output, steps)


@_command(
    "explain softmax",
    "explain gelu --step trace",
    "explain softmax --loops",
    "explain softmax --kernels --schedule gpu",
)
def explain(
    program: Program,
    inputs: Inputs = None,
    step: Step = None,
    kernels: Annotated[bool, typer.Option("--kernels", help="Only the OpenCL.")] = False,
    loops: Annotated[
        bool, typer.Option("--loops", help="Only each kernel's loops, step by step.")
    ] = False,
    memory: Memory = False,
    json: Annotated[bool, typer.Option("--json", help="As JSON.")] = False,
    region: Region = None,
    script: Script = False,
    device: Device = None,
    seed: Seed = 0,
    schedule: ScheduleOption = None,
    products: ProductsOption = None,
    skip: Skip = None,
    forbid: Forbid = None,
    replace: Replace = None,
    course: Course = None,
    wrong_pass: WrongPass = False,
) -> None:
    """Say what fused, what did not, and why."""
    from minifuser_tui.commands.explain import explain_program
    from minifuser_tui.programs import loaded

    with loaded(locals()) as call:
        explain_program(call, step, kernels, loops, memory, json)


@_command(
    "bench gelu",
    "bench softmax 'f32[4096,1024]' --device pocl",
    "bench transformer_block --kernels -o time.svg",
)
def bench(
    program: Program,
    inputs: Inputs = None,
    kernels: Annotated[
        bool, typer.Option("--kernels", help="Time each kernel and library call, on the roofline.")
    ] = False,
    output: Annotated[
        Path | None, _output("With --kernels: draw the graph by time, and the roofline beside it.")
    ] = None,
    region: Region = None,
    script: Script = False,
    device: Device = None,
    seed: Seed = 0,
    schedule: ScheduleOption = None,
    products: ProductsOption = None,
    skip: Skip = None,
    forbid: Forbid = None,
    replace: Replace = None,
    course: Course = None,
    wrong_pass: WrongPass = False,
) -> None:
    """Time a program fused, as one kernel an op, and in NumPy."""
    from minifuser_tui.commands.bench import bench_program
    from minifuser_tui.programs import loaded

    with loaded(locals()) as call:
        bench_program(call, kernels, output)


@_command(
    "draw lstm_cell -o cell.svg",
    "draw layer_norm --step common_subexpressions --changes -o pass.png",
    "draw transformer_block --dark -o block.pdf",
    "draw attention --kernel 0 -o blocks.png",
)
def draw(
    program: Program,
    inputs: Inputs = None,
    output: Annotated[
        Path | None, _output(".svg, .png, .pdf or .dot; - prints DOT.  [default: NAME.svg]")
    ] = None,
    step: Step = None,
    changes: Annotated[
        bool, typer.Option("--changes", help="With --step: what that pass changed.")
    ] = False,
    collapse: Annotated[
        bool | None, typer.Option(help="One box for each kernel.  [default: for large programs]")
    ] = None,
    memory: Memory = False,
    kernel: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="This kernel's schedule at work, on a small shape."),
    ] = None,
    dark: Annotated[bool, typer.Option("--dark", help="Light on dark.")] = False,
    slide: Annotated[bool, typer.Option("--slide", help="Fill a slide of 1920x1080.")] = False,
    types: Annotated[bool, typer.Option(help="Give the type of each result.")] = True,
    region: Region = None,
    script: Script = False,
    device: Device = None,
    seed: Seed = 0,
    schedule: ScheduleOption = None,
    products: ProductsOption = None,
    skip: Skip = None,
    forbid: Forbid = None,
    replace: Replace = None,
    course: Course = None,
    wrong_pass: WrongPass = False,
) -> None:
    """Draw a program before and after fusion, or a schedule at work."""
    from minifuser_tui.commands.pictures import draw_program
    from minifuser_tui.programs import loaded

    with loaded(locals()) as call:
        options = {"step": step, "changes": changes, "collapse": collapse, "dark": dark}
        draw_program(
            call, output, **options, memory=memory, kernel=kernel, slide=slide, types=types
        )


@_command("report softmax", "report model.py:forward 'f32[64,128]' -o forward.html")
def report(
    program: Program,
    inputs: Inputs = None,
    output: Annotated[Path | None, _output("[default: NAME.html]")] = None,
    region: Region = None,
    script: Script = False,
    device: Device = None,
    seed: Seed = 0,
    schedule: ScheduleOption = None,
    products: ProductsOption = None,
    skip: Skip = None,
    forbid: Forbid = None,
    replace: Replace = None,
    course: Course = None,
    wrong_pass: WrongPass = False,
) -> None:
    """Write one HTML file with every step, decision, kernel and check."""
    from minifuser_tui.commands.pictures import report_program
    from minifuser_tui.programs import loaded

    with loaded(locals()) as call:
        report_program(call, output)


@_command("export softmax", "export --script model.py 'f32[64,128]' weights.npy -o model.mfz")
def export(
    program: Program,
    inputs: Inputs = None,
    output: Annotated[Path | None, _output("[default: NAME.mfz]")] = None,
    script: Script = False,
    seed: Seed = 0,
) -> None:
    """Save a program, for inputs of these shapes, in a file that runs without its source."""
    from minifuser_tui.commands.export import export_program
    from minifuser_tui.programs import loaded

    with loaded(locals()) as call:
        export_program(call, output)


@_command(
    "explore",
    "explore softmax --step schedule",
    "explore model.py:forward 'f32[64,128]' --step kernels",
)
def explore(
    program: Annotated[
        str | None,
        typer.Argument(metavar="PROGRAM", help=_PROGRAM_HELP, autocompletion=_complete_program),
    ] = None,
    inputs: Inputs = None,
    step: Annotated[str | None, typer.Option(metavar="NAME", help="Open at this step.")] = None,
    decision: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, help="Open at this decision of the fuser, or step of a schedule."
        ),
    ] = None,
    kernel: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Open this kernel's schedule.")
    ] = None,
    region: Region = None,
    script: Script = False,
    device: Device = None,
    seed: Seed = 0,
    schedule: ScheduleOption = None,
    products: ProductsOption = None,
    skip: Skip = None,
    forbid: Forbid = None,
    replace: Replace = None,
    course: Course = None,
    wrong_pass: WrongPass = False,
) -> None:
    """Step through the passes and schedules. Without PROGRAM, pick an example."""
    from minifuser_tui.commands.explore import explore_program
    from minifuser_tui.programs import request_from

    explore_program(request_from(locals()), step, decision, kernel)
