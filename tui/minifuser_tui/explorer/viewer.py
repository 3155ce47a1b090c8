"""The three linked panes, and moving through the stages. It never waits for anything."""

from __future__ import annotations

from dataclasses import dataclass

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, VerticalScroll
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from minifuser.display.stages import KERNELS, Stage
from minifuser.passes.decisions import Decision
from minifuser_tui.explorer import details
from minifuser_tui.explorer.folds import FOLD_ABOVE
from minifuser_tui.explorer.listings import graph_listing, text_listing
from minifuser_tui.explorer.loaded import Loaded
from minifuser_tui.explorer.pane import Pane
from minifuser_tui.explorer.rows import Row, box_key, graph_rows


class Viewer(Widget):
    @dataclass
    class WantsValues(Message):
        stage: Stage

    def __init__(self) -> None:
        super().__init__()
        self.loaded: Loaded | None = None
        self.position = 0
        self.rows: list[Row] = []
        self.closed: set[str] = set()
        self.wants_folding = True
        self.wanted: str | None = None  # The key of a row that is shown even in a folded layer.
        self.as_text = self.as_opencl = False
        self.graph = Pane("graph", id="graph")
        self.source = Pane("source", id="source")
        self.kernels = Pane("naive loops", id="kernels")
        self.leader = self.graph  # The pane in which the user last chose a line.

    def compose(self) -> ComposeResult:
        for name in ("header", "steps", "purpose"):
            yield Static(id=name, markup=False)
        yield Container(self.graph, self.source, self.kernels, id="panes")
        yield VerticalScroll(Static(id="details", markup=False), id="below")

    @property
    def stage(self) -> Stage:
        assert self.loaded is not None
        return self.loaded.stages[self.position]

    @property
    def is_folded(self) -> bool:
        assert self.loaded is not None
        return self.wants_folding and self.loaded.stages[0].node_count > FOLD_ABOVE

    def is_repeat(self, decision: Decision | None) -> bool:
        """Whether it is folded into one like it, in an earlier layer."""
        assert self.loaded is not None
        return bool(decision and self.is_folded and self.loaded.alike[decision][0] != decision)

    @property
    def row(self) -> Row | None:
        """The graph's row that is chosen, or the only one that a kernel's line lights."""
        key = self.graph.key
        if self.leader is self.kernels:
            lit = (self.graph.listing.keys[at] for at in sorted(self.graph.lit))
            key = next((each for each in lit if not each.startswith("box ")), None)
        return next((row for row in self.rows if row.key == key), None)

    def show(self, loaded: Loaded, step: str, decided: int | None = None) -> None:
        """Open a compilation at this step and decision, or as near as it has."""
        self.loaded = loaded
        self.source.show(loaded.source)
        self._show_kernels(loaded)
        names = [stage.name for stage in loaded.stages]
        if step in names:
            self.go_to(names.index(step) + min(decided or 0, names.count(step) - 1))
        else:
            self.go_to(min(self.position, len(names) - 1))

    def _show_kernels(self, loaded: Loaded) -> None:
        """The naive loops come first: they say what a kernel does, and the OpenCL how."""
        opencl = f"OpenCL, {loaded.compilation.schedule} schedule · v for the naive loops"
        self.kernels.subject = opencl if self.as_opencl else "naive loops · v for the OpenCL"
        self.kernels.show(loaded.opencl if self.as_opencl else loaded.loops)

    def toggle_opencl(self) -> None:
        assert self.loaded is not None
        self.as_opencl = not self.as_opencl
        self._show_kernels(self.loaded)
        self.add_class("on-kernels")
        self._follow(self.leader)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget in (self.source, self.kernels):
            self.set_class(event.widget is self.kernels, "on-kernels")

    def go_to(self, position: int, key: str | None = None) -> None:
        """Show a stage, and choose the row with this key in it."""
        if self.loaded is None or not 0 <= position < len(self.loaded.stages):
            return
        # A small terminal has room for the source or for the kernels, whichever the stage is about.
        self.set_class(self.loaded.stages[position].name == KERNELS, "on-kernels")
        self.position, self.wanted = position, key
        self.redraw()
        if key is None and self.stage.decision:
            self._reveal(self.stage.decision.nodes[-1])
        elif key is not None and (at := self._reveal(key)) is not None:
            self.graph.choose(at)
            self.graph.focus()
            self._follow(self.graph)

    def _reveal(self, key: str) -> int | None:
        if key not in self.graph.listing.keys:  # It may be in a closed box.
            blocks = (row.block for row in self.rows if row.block)
            self.closed -= {box_key(b) for b in blocks if any(n.name == key for n in b.nodes)}
            self.redraw()
        if key not in self.graph.listing.keys:
            return None
        at = self.graph.listing.keys.index(key)
        self.graph.reveal(at)
        return at

    def go_to_next_change(self, by: int) -> None:
        """A press should show something new, so this passes over the stages that do not."""
        assert self.loaded is not None
        stages, checks = self.loaded.stages, self.loaded.checks
        for at in range(self.position + by, len(stages) if by > 0 else -1, by):
            stage, check = stages[at], checks.get(stages[at].name)
            is_old = stage.is_idle or stage.decided == 0 or self.is_repeat(stage.decision)
            if not is_old or (check and not check.passed):
                self.go_to(at)
                return

    def go_by_steps(self, by: int) -> None:
        """Unlike the arrows, this stops at every pass, and at none of the fuser's decisions."""
        names = [stage.name for stage in self.loaded.stages] if self.loaded else []
        steps = list(dict.fromkeys(names))
        if steps and 0 <= (at := steps.index(self.stage.name) + by) < len(steps):
            self.go_to(names.index(steps[at]))

    def redraw(self) -> None:
        if self.loaded is None:
            return
        checks = self.loaded.checks
        verdicts = {
            number: details.mark(checks.get(f"kernel {number}")).plain
            for number in range(len(self.loaded.compilation.kernels))
        }
        self.rows = graph_rows(self.stage, self.closed, verdicts, self.is_folded, self.wanted)
        heats = self.loaded.heats if self.stage.name == KERNELS else {}
        self.graph.show(
            text_listing(self.stage) if self.as_text else graph_listing(self.rows, heats)
        )
        self.graph.subject = "graph, as text" if self.as_text else "graph"
        self._follow(self.leader)

    def toggle_all_boxes(self) -> None:
        keys = {box_key(row.block) for row in self.rows if row.block}
        self.closed = set() if keys <= self.closed else keys
        self.redraw()

    def toggle_folding(self) -> None:
        self.wants_folding = not self.wants_folding
        self.redraw()

    def clear_choice(self) -> None:
        self.leader.choose(None)
        self._follow(self.leader)

    def describe(self) -> None:
        if self.loaded is None:
            return
        loaded, stage, row = self.loaded, self.stage, self.row
        texts = {
            "header": details.header(loaded, stage),
            "steps": details.step_bar(loaded, stage, self.app.size.width),
            "purpose": details.purpose(stage),
            "details": details.details(loaded, stage, row),
        }
        for name, text in texts.items():
            self.query_one(f"#{name}", Static).update(text, layout=name == "details")
        if row and row.value and stage.step not in loaded.samples:
            self.post_message(self.WantsValues(stage))

    def _follow(self, leader: Pane) -> None:
        self.leader = leader
        for pane in (self.graph, self.source, self.kernels):
            pane.light(leader.link, follow=pane is not leader)
        self.query_one("#below").scroll_home(animate=False)
        self.describe()

    def on_pane_chosen(self, message: Pane.Chosen) -> None:
        self._follow(message.pane)

    def on_pane_opened(self, message: Pane.Opened) -> None:
        row = self.row
        if message.pane is not self.graph or self.as_text or not row:
            return
        if row.part == "fold":
            self.toggle_folding()
        elif row.block:
            self.closed ^= {box_key(row.block)}
            self.go_to(self.position, box_key(row.block))

    def on_resize(self) -> None:
        self.describe()
