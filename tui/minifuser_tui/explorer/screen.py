"""The main screen's keys."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from textual.binding import Binding, BindingType

from minifuser.checks.verification import Check
from minifuser.display.folding import folded_kernels
from minifuser.display.stages import KERNELS
from minifuser.display.text import fusion_note
from minifuser.passes.decisions import Verdict
from minifuser_tui.explorer.checks_dialog import ChecksDialog
from minifuser_tui.explorer.details import chosen_kernel
from minifuser_tui.explorer.dialogs import ProfileDialog, TimingDialog
from minifuser_tui.explorer.regions_dialog import RegionsDialog
from minifuser_tui.explorer.save_dialog import SaveDialog
from minifuser_tui.explorer.schedule_screen import ScheduleScreen
from minifuser_tui.explorer.what_if_dialog import WhatIfDialog


def _key(key: str, action: str, label: str, help: str, show: bool = False) -> Binding:
    """The help dialog and the command palette list these too."""
    return Binding(key, action, label, show=show, tooltip=help, priority=key in ("left", "right"))


KEYS = [
    _key("left", "step(-1)", "back", "The change, or the fuser's decision, before"),
    _key("right", "step(1)", "next", "The next change or decision, then the schedule", show=True),
    _key("left_square_bracket", "whole_step(-1)", "back a pass", "Back a whole step"),
    _key("right_square_bracket", "whole_step(1)", "skip", "Skip to the next whole step"),
    _key("n", "next_kernel", "next kernel", "In a schedule: the next kernel's", show=True),
    _key("g", "grids", "grids", "In a schedule: who touches which element, and when", show=True),
    _key("r", "regions", "regions", "In a split function: its regions and breaks", show=True),
    _key("w", "why_not", "why not", "Go to the next edge that was not fused", show=True),
    _key("c", "checks", "checks", "Each step's and kernel's error against NumPy", show=True),
    _key("d", "divergence", "divergence", "Go to the first step or kernel that differs from NumPy"),
    _key("b", "wrong_pass", "wrong pass", "Switch a deliberately wrong pass on or off"),
    _key("t", "time", "time", "Time the program, or each step of a schedule", show=True),
    _key("p", "profile", "profile", "Time each kernel and library call, and colour the graph"),
    _key("o", "what_if", "what if", "Change passes, schedule, products, device, inputs", show=True),
    _key("f", "forbid", "forbid", "Forbid this merge, or this node's fusion with its operand"),
    _key("s", "save", "save", "Save something, or see the command for this view", show=True),
    _key("i", "as_text", "IR text", "Switch between the drawn graph and the IR's text"),
    _key("v", "as_opencl", "OpenCL", "Switch between the kernels' naive loops and their OpenCL"),
    _key("a", "all_boxes", "all boxes", "Close or open every group's box"),
    _key("x", "fold", "fold layers", "Show the layers that repeat once, or all of them"),
    _key("z", "zoom", "zoom", "Give the whole screen to this pane, or give it back"),
    _key("escape", "clear", "choose nothing", "Choose nothing, and see the step's changes again"),
]
ONLY_FOR_A_GRAPH = ("why_not", "forbid", "as_text", "as_opencl", "all_boxes", "fold", "profile")


class ExplorerScreen(ScheduleScreen):
    BINDINGS: ClassVar[list[BindingType]] = [*KEYS]
    AUTO_FOCUS = "#graph"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Until something has compiled, most of this screen's keys have nothing to work on."""
        needs_program = hasattr(ExplorerScreen, f"action_{action}") and action != "what_if"
        if self.viewer.loaded is None:
            return not needs_program
        if action == "regions":
            return bool(self._loaded.call.compilation().regions)
        if action == "grids":
            return bool(self.slides.schedule)
        if action == "next_kernel":
            return bool(self.slides.schedule) and len(self._loaded.compilation.kernels) > 1
        return not (self.slides.schedule and action in ONLY_FOR_A_GRAPH)

    # Looking.

    def action_step(self, by: int) -> None:
        if self.slides.schedule:
            self.action_go_to_slide(self.slides.position + by)
        elif by > 0 and self.viewer.stage.name == KERNELS:
            self.action_schedule()
        else:
            self.viewer.go_to_next_change(by)

    def action_whole_step(self, by: int) -> None:
        if schedule := self.slides.schedule:
            self.action_go_to_slide(len(schedule.slides) - 1 if by > 0 else -1)
        elif by > 0 and self.viewer.stage.name == KERNELS:
            self.action_schedule()
        else:
            self.viewer.go_by_steps(by)

    def action_go_to(self, position: int) -> None:
        self.viewer.go_to(position)

    def action_schedule(self) -> None:
        self.viewer.go_to(len(self._loaded.stages) - 1)
        self.open_schedule(chosen_kernel(self.viewer.row))

    def action_go_to_slide(self, position: int) -> None:
        """Going back from the first step closes the schedule, and shows the kernels again."""
        if position < 0:
            self.close_schedule()
        else:
            self.slides.go_to(position)

    def action_next_kernel(self) -> None:
        folds = folded_kernels(self._loaded.compilation)
        numbers = [
            number for fold in folds for number in (fold[:1] if self.viewer.is_folded else fold)
        ]
        self.open_schedule(min((x for x in numbers if x > self.place.kernel), default=0))

    def action_grids(self) -> None:
        self.slides.toggle_grids()

    def action_regions(self) -> None:
        def open_region(number: int | None) -> None:
            self.load(None if number is None else replace(self.request, region=number, forbid=()))

        whole = self._loaded.call.compilation()
        self.app.push_screen(RegionsDialog(whole, self.request.region or 0), open_region)

    def action_as_text(self) -> None:
        self.viewer.as_text = not self.viewer.as_text
        self.viewer.redraw()

    def action_as_opencl(self) -> None:
        self.viewer.toggle_opencl()

    def action_all_boxes(self) -> None:
        self.viewer.toggle_all_boxes()

    def action_fold(self) -> None:
        self.viewer.toggle_folding()

    def action_zoom(self) -> None:
        (self.slides if self.slides.schedule else self.viewer).toggle_class("zoomed")

    def action_clear(self) -> None:
        self._show_problem(None)
        self.viewer.clear_choice()

    def action_why_not(self) -> None:
        stages = self._loaded.stages
        refusals = (each for each in stages[-1].refusals if not self.viewer.is_repeat(each))
        keys = list(dict.fromkeys(decision.nodes[-1] for decision in refusals))
        if not keys:
            hint = " Press f on a node to forbid a fusion." * bool(stages[-1].taken)
            self.notify((fusion_note(self._loaded.compilation) + hint).strip())
            return
        current = self.viewer.graph.key if self.viewer.stage.name == KERNELS else None
        following = keys[(keys.index(current) + 1) % len(keys)] if current in keys else keys[0]
        self.viewer.go_to(len(stages) - 1, following)

    @property
    def _checks(self) -> list[Check]:
        """Those of the schedule, if one is open. Empty while they are running."""
        schedule = self.slides.schedule
        return list(schedule.checks if schedule else self._loaded.checks.values())

    def action_divergence(self) -> None:
        """In a schedule whose steps are all right, the cause may be an earlier pass."""
        checks = (*self._checks, *self._loaded.checks.values())
        if not self._checks:
            self.notify("The checks are still running.")
        elif failed := next((check for check in checks if not check.passed), None):
            self._go_to_check(failed)
        else:
            hint = " Press b to switch on a wrong pass." * (not self.request.wrong_pass)
            self.notify(f"Nothing differs from NumPy.{hint}")

    def _go_to_check(self, check: Check | None) -> None:
        if check is None:
            return
        if (schedule := self.slides.schedule) and check in schedule.checks:
            self.slides.go_to(schedule.checks.index(check))
            return
        names = [stage.name for stage in self._loaded.stages]
        self.close_schedule()
        self.viewer.clear_choice()
        self.viewer.go_to(names.index(check.subject if check.subject in names else KERNELS))
        for row in self.viewer.rows:
            if row.block and check.subject == f"kernel {row.block.kernel}":
                self.viewer.go_to(self.viewer.position, row.key)
                break

    def action_checks(self) -> None:
        if self._checks:
            self.app.push_screen(ChecksDialog(self._checks), self._go_to_check)
        else:
            self.notify("The checks are still running.")

    def action_time(self) -> None:
        if self.slides.schedule:
            self.time_schedule()
        else:
            self.app.push_screen(TimingDialog(self._loaded))

    def action_profile(self) -> None:
        def show_kernels(_: None) -> None:
            self.viewer.go_to(len(self._loaded.stages) - 1)

        self.app.push_screen(ProfileDialog(self._loaded), show_kernels)

    def action_save(self) -> None:
        dialog = SaveDialog(self._loaded, self.viewer.stage, self.place, self._chosen_opencl())
        self.app.push_screen(dialog)

    def _chosen_opencl(self) -> str | None:
        schedule, row = self.slides.schedule, self.viewer.row
        if schedule and schedule.is_lowered:
            return schedule.slides[self.slides.position].step.source
        if row and row.block and row.block.kernel is not None:
            return self._loaded.compilation.kernels[row.block.kernel].source
        return None

    # Changing.

    def action_what_if(self) -> None:
        loaded = self.viewer.loaded
        self.app.push_screen(WhatIfDialog(self.request, loaded.call if loaded else None), self.load)

    def action_wrong_pass(self) -> None:
        request = replace(self.request, wrong_pass=not self.request.wrong_pass)
        self.notify(f"The wrong pass is {'on, in simplify' if request.wrong_pass else 'off'}.")
        self.load(request)

    def action_forbid(self) -> None:
        decision, row = self.viewer.stage.decision, self.viewer.row
        pair = decision.nodes if decision and decision.verdict is Verdict.MERGED else ()
        forbidden = [
            each.nodes for each in (row.refusals if row else ()) if each.reason == "forbidden"
        ]
        if forbidden:
            self.notify("Fusions are allowed again.")
            self.load(replace(self.request, forbid=()))
            return
        if row and row.block and row.node:
            members = {node.name for node in row.block.nodes}
            pair = next(((v.name, row.key) for v in row.node.inputs if v.name in members), pair)
        if pair:
            self.load(
                replace(self.request, forbid=(*self.request.forbid, ",".join(pair))), choose=pair[1]
            )
        else:
            self.notify("First choose a node in a box that reads another one in that box.")
