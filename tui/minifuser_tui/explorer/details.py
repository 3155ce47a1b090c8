"""The sentences around the panes: the header, the bar of steps, and what is chosen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rich.style import Style
from rich.text import Text

from minifuser.checks.verification import Check
from minifuser.display.checks import first_mismatch, nan_warning, outcome
from minifuser.display.folding import folded, times
from minifuser.display.names import variable_of
from minifuser.display.products import is_placement, placements
from minifuser.display.schedules import SCHEDULE
from minifuser.display.stages import KERNELS, Stage
from minifuser.display.text import causes_of, origins_of
from minifuser.display.words import counted
from minifuser.passes.decisions import Decision, Verdict, format_bytes
from minifuser_tui.explorer.loaded import Loaded
from minifuser_tui.explorer.rows import Row
from minifuser_tui.output import coloured_ir

MOST_LISTED = 30


def mark(check: Check | None) -> Text:
    if check is None or check.why_not_run:
        return Text("")
    return Text("✓", "green") if check.passed else Text("✗", "bold red")


def check_of(loaded: Loaded, stage: Stage) -> Check | None:
    if stage.name != KERNELS:
        return loaded.checks.get(stage.name)
    # The check of a kernel has a name such as "kernel 0". That of a pass has no space.
    own = [check for name, check in loaded.checks.items() if " " in name]
    return next((check for check in own if not check.passed), own[-1] if own else None)


def header(loaded: Loaded, stage: Stage) -> Text:
    counts = [counted(stage.node_count, "node"), counted(stage.kernel_count, "kernel")]
    counts.append(f"{format_bytes(stage.bytes_moved)} moved")
    if not loaded.checks:
        status = Text("checking…")
    elif all(check.passed for check in loaded.checks.values()):
        status = Text("✓ as NumPy" + ("" if loaded.verification.can_launch else ", no device"))
        status.append(", but much is NaN" * bool(nan_warning(loaded.checks["trace"])))
    else:
        status = Text("✗ differs: press d", "bold reverse")
    return Text.assemble(
        (f" {loaded.compilation.name}", "bold"), "  ", " · ".join(counts), "  ", status
    )


def step_bar(loaded: Loaded, current: Stage, width: int) -> Text:
    """Idle steps are dim and in brackets."""
    firsts: dict[str, int] = {}
    for at, stage in enumerate(loaded.stages):
        firsts.setdefault(stage.name, at)
    labels = []
    for name, at in firsts.items():
        stage = loaded.stages[at]
        label = Text.assemble(
            " ", f"({name})" if stage.is_idle else name, mark(check_of(loaded, stage)), " "
        )
        label.stylize("reverse bold" if name == current.name else "dim" if stage.is_idle else "")
        label.stylize(Style(meta={"@click": ("screen.go_to", (at,))}))
        labels.append(label)
    if loaded.compilation.kernels:
        labels.append(Text(f" {SCHEDULE} "))
        labels[-1].stylize(Style(meta={"@click": ("screen.schedule", ())}))
    shown = part_that_fits(labels, list(firsts).index(current.name), width)
    return Text.assemble("…" * (shown.start > 0), *labels[shown], "…" * (shown.stop < len(labels)))


def part_that_fits(labels: list[Text], here: int, width: int) -> slice:
    """What does not fit is cut from the ends that are far from here."""
    low, high = 0, len(labels)
    while high - low > 1 and sum(label.cell_len for label in labels[low:high]) > width - 2:
        low, high = (low + 1, high) if here - low > high - 1 - here else (low, high - 1)
    return slice(low, high)


def purpose(stage: Stage) -> Text:
    total = len(stage.step.decisions)
    if stage.decided is not None and total:
        effect = f"Decision {stage.decided} of {total}."
    elif stage.is_idle:
        effect = "No change here."
    else:
        effect = f"{stage.changes}.".capitalize() if stage.changes else ""
    return Text.assemble(" ", (effect + " " * bool(effect), "bold"), stage.purpose)


def comparison(before: Loaded, after: Loaded) -> Text:
    def figures(loaded: Loaded) -> list[str]:
        last = loaded.stages[-1]
        unknown = "…" if loaded.verification.can_launch else "no device"
        time = unknown if loaded.seconds is None else f"{loaded.seconds * 1000:.2f} ms"
        return [str(last.kernel_count), format_bytes(last.bytes_moved), time]

    triples = zip(("kernels", "moved", "time"), figures(before), figures(after), strict=True)
    return Text(" " + " · ".join(f"{name} {old} → {new}" for name, old, new in triples))


def details(loaded: Loaded, stage: Stage, row: Row | None) -> Text:
    """The most pressing comes first, since a small terminal shows only a few lines."""
    lines: list[Text] = []
    if stage.decision:
        lines += _decision(loaded, stage.decision)
    if row is not None:
        for refusal in row.refusals:
            lines += _decision(loaded, refusal) if refusal is not stage.decision else ()
        lines += _value(loaded, stage, row) if row.value else _box(loaded, row)
    check = check_of(loaded, stage)
    if check and not check.passed:
        lines.insert(0, Text(f"✗ {first_mismatch(check)} Press c for more.", "bold red"))
    if row is None and stage.decided is None:
        lines += _changes(loaded, stage)
    if check and row is None:
        lines.append(errors(check))
    if stage.name == KERNELS and loaded.compilation.kernels:
        lines.append(_way_to_schedule(loaded, row))
    onwards = "step" if stage.decided is None else "decision, or ] to skip them"
    return Text("\n").join(lines or [Text(f"Press → for the next {onwards}.", "dim")])


def chosen_kernel(row: Row | None) -> int:
    """The one whose box the row is in, or else the first."""
    return (row and row.block and row.block.kernel) or 0


def _way_to_schedule(loaded: Loaded, row: Row | None) -> Text:
    others = " Or choose another box first." * (len(loaded.compilation.kernels) > 1)
    return Text(f"Press → for the schedule of kernel {chosen_kernel(row)}.{others}", "dim")


def _decision(loaded: Loaded, decision: Decision) -> Iterator[Text]:
    names = " and ".join(f"%{name}" for name in decision.nodes)
    count = times(len(loaded.alike.get(decision, ())))
    size = format_bytes(decision.bytes)
    if is_placement(decision):
        yield from _products(loaded, [decision])
        return
    if not decision.is_refusal:
        is_merge = decision.verdict is Verdict.MERGED
        heading = f"Merged{count}, saving {size}: " if is_merge else f"Rewritten{count}: "
        yield Text.assemble((heading, "bold"), coloured_ir(decision.sentence))
        return
    heading = f"Not fused{count}, {names}: {decision.reason} ({decision.verdict}), costing {size}."
    yield Text(heading, "bold yellow")
    yield coloured_ir(decision.sentence)
    for origin in origins_of(loaded.compilation, decision):
        yield Text(f"{origin}: {origin.text}", "dim")
    for cause in causes_of(loaded.compilation, decision):
        yield Text.assemble((f"{cause.reason} ({cause.verdict}): ", "bold"), cause.sentence)


def _products(loaded: Loaded, decisions: Iterable[Decision]) -> Iterator[Text]:
    for each in placements(folded(decisions, lambda each: loaded.alike[each][0])):
        yield Text.assemble((f"{each.heading}. ", "bold"), each.why)


def _value(loaded: Loaded, stage: Stage, row: Row) -> Iterator[Text]:
    assert row.value is not None
    type, origin = row.value.type, row.node.origin if row.node else None
    is_backward = row.node is not None and row.node.is_backward
    variable = variable_of(row.node) if row.node else ""
    known_as = f" ({variable})" * (variable not in ("", row.key.partition(".")[0]))
    strides = f", strides {list(type.strides)}" if type.rank else ""
    source = f"the gradient of {origin}" if origin and is_backward else origin
    yield coloured_ir(
        f"{row.value}{known_as} : {type.brief()}{strides}, from {source or 'the caller'}"
    )
    yield from _products(
        loaded, (d for d in stage.taken if d.nodes == (row.key,) and d != stage.decision)
    )
    yield Text(f"values: {loaded.samples.get(stage.step, {}).get(row.key, '…')}")
    if row.node and len(row.node.attributes):
        yield coloured_ir(repr(row.node))
    about = (each for each in stage.step.decisions if row.key in each.nodes and stage.changes)
    yield from (coloured_ir(decision.sentence) for decision in about)
    for old, new in stage.changes.rewritten:
        if new is row.node:
            yield coloured_ir(f"It was {old!r}")


def _box(loaded: Loaded, row: Row) -> Iterator[Text]:
    if row.part == "fold":
        yield Text("These repeat the rows above. Enter unfolds them, and x folds them again.")
    if row.block is None:
        return
    if row.block.kernel is not None:
        kernel = loaded.compilation.kernels[row.block.kernel]
        yield Text(kernel.summary)
        yield from (coloured_ir(f"Variant {variant}") for variant in kernel.variants)
        if check := loaded.checks.get(f"kernel {row.block.kernel}"):
            yield errors(check)
    yield Text(f"Enter {'opens' if row.part == 'closed' else 'closes'} this box.", "dim")


def _changes(loaded: Loaded, stage: Stage) -> list[Text]:
    changes = stage.changes
    listed = [("-", "red", node) for node in changes.removed]
    listed += [("~", "yellow", node) for _, node in changes.rewritten]
    listed += [("+", "green", node) for node in changes.added]
    lines = [
        Text.assemble((f"{sign} ", f"bold {colour}"), coloured_ir(repr(node)))
        for sign, colour, node in listed[:MOST_LISTED]
    ]
    if len(listed) > MOST_LISTED:
        lines.append(Text(f"… and {len(listed) - MOST_LISTED:,} more", "dim"))
    lines += map(coloured_ir, changes.result_sentences[:MOST_LISTED])
    decisions = stage.step.decisions[:MOST_LISTED] if stage.name != KERNELS else ()
    lines += [coloured_ir(decision.sentence) for decision in decisions]
    lines += _products(loaded, stage.taken)
    if count := len(stage.refusals):
        lines.append(Text(f"! marks what was not fused: {count} in all. Press w to ask why."))
    onwards = "← to go back" if stage.name == KERNELS else "→ for the next step"
    return lines or [Text(f"Press ↓ to choose a line, Tab for another pane, or {onwards}.", "dim")]


def errors(check: Check) -> Text:
    return Text.assemble(mark(check), " " * (not check.why_not_run), outcome(check))
