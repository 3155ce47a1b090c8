"""Make the pictures in docs/pictures, and the parts of pages that come from the compiler.

python docs/regenerate.py
"""

import ast
import asyncio
import inspect
import json
import os
import re
import subprocess
import sys
import textwrap
from enum import Enum
from importlib import import_module
from pathlib import Path, PurePosixPath

import numpy as np

import minifuser as mf
from minifuser.compile import compile_graph
from minifuser.frontend.rules.registry import RULES
from minifuser.ops.record import Role
from minifuser.ops.table import OPS
from minifuser.parts import PARTS
from minifuser.passes.options import Target
from minifuser.syntax import syntax_tree
from minifuser_course.exercise import POINTS
from minifuser_course.exercises import IDS, exercise_named
from minifuser_course.plan import lesson_file
from minifuser_tui.examples import example_module, example_names
from minifuser_tui.explorer.app import Explorer
from minifuser_tui.programs import Request
from minifuser_viz import draw

DOCS = Path(__file__).parent
PACKAGE = DOCS.parent / "minifuser"
KINDS = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float"}
ON_A_SLIDE = {"slide": True, "types": False}
VARIANTS = {
    "layer_norm_changes": ("layer_norm", {"step": "common_subexpressions", "changes": True}),
    "softmax_dark": ("softmax", {"dark": True}),
    "attention_blocks": ("attention", {"kernel": 0}),
    "working_memory": ("transformer_block", {"memory": True}),
    "training_step_slide": ("training_step", ON_A_SLIDE),
    "adam_step_slide": ("adam_step", ON_A_SLIDE),
}
SQUARE = np.ones((1024, 1024), np.float32)
AT_WORK = {
    "tiling": ("transpose_add", lambda a, b: a + b.T, [SQUARE, SQUARE.copy()], "cpu"),
    "coalescing": ("transpose_add", lambda a, b: a + b.T, [SQUARE, SQUARE.copy()], "gpu"),
    "tree_reduction": ("row_sums", lambda x: x.sum(axis=1), [SQUARE], "gpu"),
}
# The files that the map's example runs, in reading order. A test holds this to `first_call()`.
PLAIN_PATH = {
    ".": "jit compile parts",
    "ir": "types graph symbol attributes dataflow memory",
    "ops": "record elementwise functions table layouts promotion emitter callers library",
    "frontend": "program tracer trace dispatch operands rules/ufuncs rules/registry "
    "rules/elementwise results arguments",
    "frontend/python": "sandbox snapshot readers trusted ownership proxies functions substitutes "
    "conversions caught_errors",
    "passes": "options dead_code rewriter fold_constants simplify common_subexpressions fuse "
    "device_limits groups legality costs profit",
    "loops": "axes operations nest sections naive transformations legality scope lowering "
    "accumulators orders",
    "schedules": "choice plain",
    "codegen": "kernel source printer context indices accesses expressions helpers spelling "
    "template",
    "memory": "lifetimes in_place",
    "runtime": "jitted specializer specs plan_cache plan profit recompiling counters "
    "device_warnings",
    "runtime/opencl": "launch kernel_cache building devices arithmetic driver loader folders "
    "signals",
}
DRIVER_FOLDER = "runtime/opencl"  # Which of its functions run depends on the driver.
FOLDER_OF = {"minifuser": "", "minifuser_viz": "viz/", "minifuser_course": "tutorials/"}
# The page that teaches each public name. A module stands for the rest of its names.
TAUGHT_IN = {
    "numpy.md": "minifuser",
    "design.md": "Compilation explain",
    "parts.md": "Options",
    "devices.md": "devices",
    "gradients.md": "grad value_and_grad vjp RequiresGrad",
    "torchscript.md": "script from_torchscript",
    "static.md": "StaticModule StaticRuntime",
    "export.md": "export load Function InputSpec OutputSpec MemoryPlan register_kernel",
    "ir.md": "minifuser.ir minifuser.ops Graph parse minifuser.interpret debug_launch_graph",
    "schedules.md": "minifuser.loops nest_of traffic_of",
    "pytorch.md": "minifuser.codegen minifuser.runtime",
    "gallery.md": "minifuser_viz",
    "course.md": "minifuser_course",
}
PAGE_OF = {name: page for page, names in TAUGHT_IN.items() for name in names.split()}


def files_in(folder):
    return [PurePosixPath(folder, name).as_posix() for name in PLAIN_PATH[folder].split()]


def first_call():
    """The functions that the map's example calls in a new process, on a CPU, by file."""
    environment = os.environ | {"MINIFUSER_DEVICE": "cpu", "MINIFUSER_SCHEDULE": ""}
    command = [sys.executable, DOCS / "first_call.py"]
    return json.loads(subprocess.check_output(command, env=environment))


def source_of(file):
    return (PACKAGE / f"{file}.py").read_text("utf-8")


def lines_of_functions(file, functions):
    """Only a `def` counts: Python's versions differ in what else they treat as a function."""
    lines = set()
    for node in ast.walk(syntax_tree(source_of(file))):
        if isinstance(node, ast.FunctionDef):
            first = min(each.lineno for each in (node, *node.decorator_list))
            if [node.name, first] in functions:
                lines.update(range(first, node.end_lineno + 1))
    return len(lines)


def plain_path():
    called, counts = first_call(), []
    rows = ["| folder | files | lines | in functions that ran |", "|---|---|--:|--:|"]
    for folder, names in PLAIN_PATH.items():
        files = files_in(folder)
        links = map("[{}](../minifuser/{}.py)".format, names.split(), files)
        lines = sum(source_of(file).count("\n") for file in files)
        ran = sum(lines_of_functions(file, called.get(file, ())) for file in files)
        ran, shown = (0, "varies") if folder == DRIVER_FOLDER else (ran, f"{ran:,}")
        rows.append(f"| `{folder}` | {', '.join(links)} | {lines:,} | {shown} |")
        counts.append((len(files), lines, ran))
    files, lines, ran = map(sum, zip(*counts, strict=True))
    whole = round(sum(path.read_text("utf-8").count("\n") for path in PACKAGE.rglob("*.py")), -3)
    share = f"{files} files, of a package of about {whole:,} lines"
    return "\n".join([*rows, f"| all | {share} | **{lines:,}** | **{ran:,}** |"])


def op_table():
    rows = ["| op | role | has a kernel for | on floats | cost |", "|---|---|---|---|--:|"]
    for op in OPS.values():
        if op.role is Role.ELEMENTWISE:
            served = [name for kind, name in KINDS.items() if kind in "".join(op.opencl)]
            accuracy = "" if "float" not in served else "exact" if op.is_exact else "4 ULP"
            cells = ["all" if len(served) == len(KINDS) else ", ".join(served), accuracy, op.cost]
        elif op.role is Role.PRODUCT:
            cells = ["signed, unsigned, float", "rounds differently", ""]
        elif op.role in (Role.REDUCTION, Role.SCAN, Role.GATHER, Role.CONCAT):
            cells = ["all", "exact" if op.is_exact else "rounds differently", ""]
        else:
            cells = ["", "", ""]
        rows.append(f"| `{op.name}` | {op.role.value} | {' | '.join(map(str, cells))} |")
    return "\n".join(rows)


def function_list():
    functions = (each for each in RULES if not isinstance(each, type))
    paths = {f"{getattr(each, '__module__', '')}.{each.__name__}" for each in functions}
    names = sorted(
        f"`{path.removeprefix('numpy.')}`" for path in paths if path.startswith("numpy.")
    )
    return textwrap.fill(", ".join(names) + ".", 100)


def gallery():
    return "\n\n".join(
        f"### `{name}`\n\n{example_module(name).__doc__}\n\n![{name}](pictures/{name}.svg)"
        for name in example_names()
    )


def exercise_table():
    rows = ["| exercise | lesson | level | points | needs a device |", "|---|---|---|--:|---|"]
    for exercise in map(exercise_named, IDS):
        lesson, points = lesson_file(exercise.lesson), POINTS[exercise.difficulty]
        link = f"[`{exercise.id}`](../tutorials/minifuser_course/exercises/{exercise.id}.py)"
        cells = [link, f"[{lesson.stem}](../tutorials/{lesson.name})", exercise.difficulty, points]
        rows.append(f"| {' | '.join(map(str, cells))} | {'yes' * exercise.needs_device} |")
    return "\n".join(rows)


def link_to(item):
    """From a page to the file that defines a function or a class."""
    path = item.__module__.split(".")
    return f"../{FOLDER_OF[path[0]]}{'/'.join(path)}.py"


def part_table():
    rows = ["| name | takes | does |", "|---|---|---|"]
    for name, function in sorted(PARTS.items()):
        parameters = signature_of(function)[1:-1]
        rows.append(f"| [`{name}`]({link_to(function)}) | `{parameters}` | {function.__doc__} |")
    return "\n".join(rows)


def signature_of(item):
    """Without annotations and private parameters. Nobody calls an error or an enum."""
    if isinstance(item, type) and issubclass(item, BaseException | Enum):
        return ""
    found = inspect.signature(item, follow_wrapped=not isinstance(item, type)).parameters
    public = [x.replace(annotation=x.empty) for x in found.values() if not x.name.startswith("_")]
    return re.sub(r"<class '(.*?)'>", r"\1", str(inspect.Signature(public)))


def name_table(module):
    """Its functions and classes, each with the first paragraph of its docstring."""
    rows, names = ["| name | what it does | see |", "|---|---|---|"], import_module(module)
    for name in sorted(names.__all__, key=str.lower):
        item = getattr(names, name)
        if inspect.isfunction(item) or inspect.isclass(item):
            summary = " ".join(item.__doc__.partition("\n\n")[0].split())
            page = PAGE_OF.get(f"{module}.{name}") or PAGE_OF.get(name) or PAGE_OF[module]
            link = f"[`{name}{signature_of(item)}`]({link_to(item)})"
            rows.append(f"| {link} | {summary} | [{page.removesuffix('.md')}]({page}) |")
    return "\n".join(rows)


def field_table(name):
    """From the lines of a docstring such as `skip: names of passes`, and those indented below."""
    fields = re.findall(r"(?m)^(\w+): (.*(?:\n .*)*)", inspect.getdoc(getattr(mf, name)))
    rows = (f"| `{field}` | {' '.join(text.split())} |" for field, text in fields)
    return "\n".join(["| field | meaning |", "|---|---|", *rows])


def with_refusal(section):
    """Compile a section's example for the least device that OpenCL allows, and quote why."""
    text, reason, code = section.group(1, "reason", "code")
    names = {"np": np, "mf": mf, "options": mf.Options(), "__name__": "example"}
    names |= {"Target": Target, "device": Target()}
    names |= {"x": np.ones((1000, 1000), np.float32), "row": np.ones(1000, np.float32)}
    exec(compile(code, "<example>", "exec"), names)
    graph = mf.explain(names["f"]).steps[0].graph
    decisions = compile_graph("f", graph, names["device"], names["options"], {}).decisions
    decision = {each.reason: each for each in reversed(decisions)}[reason]
    return text + textwrap.fill(decision.sentence, 100, initial_indent="> ", subsequent_indent="> ")


def generated(label):
    """A label names a maker, and perhaps its argument: `gallery`, or `fields of Options`."""
    makers = {"op table": op_table, "function list": function_list, "gallery": gallery}
    makers |= {"exercises": exercise_table, "parts": part_table, "plain path": plain_path}
    makers |= {"names": name_table, "fields": field_table}
    name, *arguments = label.split(" of ")
    return makers[name](*arguments)


def regenerated(page):
    text = re.sub(
        r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)",
        lambda block: f"{block[1]}{generated(block[2])}\n{block[3]}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    if page.name == "refusals.md":
        section = r"(### `(?P<reason>\w+)`.*?```python\n(?P<code>.*?)```\n\n)>[^\n]*(\n>[^\n]*)*"
        text = re.sub(section, with_refusal, text, flags=re.DOTALL)
    return text


async def explorer_screenshot():
    app = Explorer(Request("two_layer_network"))
    async with app.run_test(size=(150, 36)) as pilot:
        for keys in ([], [], ["w", "w", "w"], []):  # Each wait lets one piece of slow work finish.
            await pilot.press(*keys)
            await app.workers.wait_for_complete()
            await pilot.pause()
        image = app.export_screenshot(title="minifuser explore two_layer_network")
    return re.sub(r"@font-face \{.*?\}", "", image, flags=re.DOTALL)  # It would fetch a font.


def draw_at_work():
    for file, (name, function, arguments, schedule) in AT_WORK.items():
        function.__name__ = name
        compilation = mf.explain(mf.jit(function, options=mf.Options(schedule)), *arguments)
        draw(compilation, kernel=0).save(DOCS / "pictures" / f"{file}.svg")


def draw_whole_gpt2():
    """The example has two layers, so that it starts quickly. The real model has twelve."""
    example = example_module("gpt2")
    tokens, last, _, heads = example.inputs(random := np.random.default_rng(0))
    weights = example.random_weights(random, 12, width=128, vocabulary=1000, context=len(tokens))
    compilation = mf.explain(example.gpt2, tokens, last, weights, heads)
    draw(compilation, **ON_A_SLIDE).save(DOCS / "pictures" / "gpt2_slide.svg")


def main():
    for page in DOCS.glob("*.md"):
        page.write_text(regenerated(page), encoding="utf-8")
    pictures = {name: (name, {}) for name in example_names()} | VARIANTS
    for file, (name, options) in pictures.items():
        compilation = Request(name).load().compilation()
        draw(compilation, **options).save(DOCS / "pictures" / f"{file}.svg")
    draw_at_work()
    draw_whole_gpt2()
    screenshot = asyncio.run(explorer_screenshot())
    (DOCS / "pictures" / "explorer.svg").write_text(screenshot, encoding="utf-8")


if __name__ == "__main__":
    main()
