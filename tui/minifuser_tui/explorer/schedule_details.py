"""The sentences around a schedule's panes: its steps, why each is taken, and what it is worth."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import RenderableType
from rich.style import Style
from rich.text import Text

from minifuser.display.checks import first_mismatch, outcome
from minifuser.display.times import step_times
from minifuser_tui.explorer.details import errors, mark, part_that_fits
from minifuser_tui.explorer.loaded import LoadedSchedule
from minifuser_tui.output import code, table_of

BAR_WIDTH = 40


def title(schedule: LoadedSchedule, position: int) -> Text:
    check = schedule.check_of(position)
    if schedule.is_timing or check is None:
        status = Text("timing…" if schedule.is_timing else "checking…")
    elif check.why_not_run:
        status = Text("not checked")
    else:
        status = Text("✓ as NumPy") if check.passed else Text("✗ differs", "bold reverse")
    steps = f"step {position} of {len(schedule.slides) - 1}"
    name = (f" {schedule.loaded.compilation.name}", "bold")
    return Text.assemble(name, f"  schedule of kernel {schedule.number} · {steps}  ", status)


def slide_bar(schedule: LoadedSchedule, position: int, width: int, with_times: bool) -> Text:
    """A column for each step: its name, and perhaps its time and its gain."""
    columns = []
    for slide, time in zip_longest(schedule.slides, step_times(schedule.seconds)):
        name = Text.assemble(slide.name, mark(schedule.check_of(slide.number)))
        cells = [name, Text(time.duration), Text(time.gain)] if time and with_times else [name]
        widest = max(cell_len(cell.plain) for cell in cells)
        for cell in cells:
            cell.align("left", widest)
            cell.pad(1)
            cell.stylize("reverse bold" if slide.number == position else "")
            cell.stylize(Style(meta={"@click": ("screen.go_to_slide", (slide.number,))}))
        columns.append(cells)
    shown = part_that_fits([cells[0] for cells in columns], position, width)
    before, after = "…" * (shown.start > 0), "…" * (shown.stop < len(columns))
    rows = zip(*columns[shown], strict=True)
    return Text("\n").join(Text.assemble(before, *row, after) for row in rows)


def why(schedule: LoadedSchedule, position: int) -> Text:
    return Text("\n").join(_why(schedule, position))


def _why(schedule: LoadedSchedule, position: int) -> Iterator[Text]:
    """The most pressing comes first, since a small terminal shows only a few lines."""
    slide, check = schedule.slides[position], schedule.check_of(position)
    if check and not check.passed:
        yield Text(f"✗ {first_mismatch(check)} Press c for more.", "bold red")
    elif check and check.why_not_run:
        yield Text(outcome(check), "yellow")
    remark = slide.remark if schedule.is_lowered else ""
    yield Text.assemble((f"{slide.name}: ", "bold"), slide.sentence, (f" {remark}", "dim"))
    yield from (code(f"  nest = {call}", "python") for call in slide.step.calls)
    if position == 0 and not schedule.seconds:
        yield Text("Press → for the next step, t to time each, or ← for the graph.", "dim")


def time_table(schedule: LoadedSchedule, position: int) -> RenderableType:
    check = schedule.check_of(position)
    if not schedule.seconds:
        return errors(check) if check else ""
    rows = [
        (
            Text(slide.name, "reverse bold" if slide.number == position else ""),
            time.duration,
            time.gain,
            time.total_gain,
            Text("█" * round(BAR_WIDTH * time.share) or "▏" * bool(time.share), "cyan"),
        )
        for slide, time in zip(schedule.slides, step_times(schedule.seconds), strict=True)
    ]
    return table_of(("step", "time", "this step", "all so far", ""), rows, align="<>>><")
