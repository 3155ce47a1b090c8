"""Change the passes, schedule, products, device or inputs. The answer is the new request."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Checkbox, Input, Label, Select, Static

from minifuser import MinifuserError, devices
from minifuser.compile import OPTIONAL_PASSES
from minifuser.passes.options import SCHEDULES
from minifuser_tui.explorer.dialogs import Dialog
from minifuser_tui.explorer.loaded import in_thread
from minifuser_tui.inputs import OWN, check_input, input_text
from minifuser_tui.programs import Call, Request

PRODUCTS = (("all in BLAS", "blas"), ("all in kernels", "kernel"))


class Tick(Checkbox):
    """Textual's own shows an X either way, and tells on from off by colour alone."""

    @property
    def BUTTON_INNER(self) -> str:  # type: ignore[override]
        return "✓" if self.value else " "


def _field(label: str, widget: Widget) -> Horizontal:
    return Horizontal(Label(label, markup=False), widget, classes="field")


def _text_input(text: str, id: str, hint: str = "") -> Input:
    return Input(text, hint, id=id, compact=True, select_on_focus=False)


def _choice(options: Iterable[tuple[str | Text, str]], chosen: str, id: str) -> Select[str]:
    return Select(options, value=chosen, allow_blank=False, id=id, compact=True)


class WhatIfDialog(Dialog[Request]):
    TITLE = "What if?"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "move(1)", "move", key_display="↑↓", priority=True),
        Binding("up", "move(-1)", show=False, priority=True),
        Binding("ctrl+s", "apply", "apply. Enter ticks, opens a list, or applies", priority=True),
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, request: Request, call: Call | None) -> None:
        """`call` is the last one that compiled, if any has."""
        super().__init__()
        self.request, args = request, call.args if call else ()
        self.given = request.inputs or (OWN,) * len(args)
        self.original = [
            input_text(args[at]) if text == OWN and at < len(args) else text
            for at, text in enumerate(self.given)
        ]
        names = call.parameter_names if call else []
        self.names = [*names, *[""] * len(self.given)][: len(self.given)]
        # What the function's own `jit(options=...)` skips is not ours to put back.
        self.fixed = set(call.jitted._options.skip if call else ()) - set(request.skipped)

    def contents(self) -> ComposeResult:
        request, skipped = self.request, {*self.request.skipped, *self.fixed}
        passes = (
            Tick(name, name not in skipped, id=name, disabled=name in self.fixed, compact=True)
            for name in OPTIONAL_PASSES
        )
        together = Tick("change equal inputs together", True, id="together", compact=True)
        schedules = [("as the program or the device has it", ""), *((s, s) for s in SCHEDULES)]
        products = [("as the program or the compiler chooses", ""), *PRODUCTS]
        with VerticalScroll(can_focus=False):
            for number, name in enumerate(self.names):
                yield _field(name or "input", _text_input(self.original[number], f"input-{number}"))
            yield _field("more inputs", _text_input("", "more", "with spaces between"))
            yield _field("", together)
            yield _field("passes", Grid(*passes, id="passes"))
            yield _field("forbid", _text_input(" ".join(request.forbid), "forbid", "a,b c,d"))
            yield _field("schedule", _choice(schedules, request.schedule or "", "schedule"))
            yield _field("products", _choice(products, request.products or "", "products"))
            yield _field("device", _choice(self._devices([]), request.device or "", "device"))
        hint = "An input is like f32[64,128].T, data.npy or 0.5. Blank removes it."
        yield Static(hint, classes="note", markup=False)

    def _devices(self, found: list[tuple[str, str]]) -> list[tuple[Text, str]]:
        current = self.request.device or ""
        choices = {"": "the default"} | {current: current or "the default"}
        choices |= {index: name for name, index in found}
        return [(Text(name), choice) for choice, name in choices.items()]

    def on_mount(self) -> None:
        self.run_worker(self._find_devices(), exit_on_error=False)

    async def _find_devices(self) -> None:
        found = [(str(device), str(device.index)) for device in await in_thread(devices)]
        choice: Select[str] = self.query_one("#device", Select)
        choice.set_options(self._devices(found))
        choice.value = self.request.device or ""

    def on_input_changed(self, message: Input.Changed) -> None:
        fields = self._fields()
        if message.input in fields and message.input.has_focus and self._is_on("together"):
            was = self.original[fields.index(message.input)]
            for field, original in zip(fields, self.original, strict=True):
                if original == was and "[" in was and field is not message.input:
                    field.value = message.value

    def _is_on(self, id: str) -> bool:
        return self.query_one(f"#{id}", Tick).value

    def _fields(self) -> list[Input]:
        return [self.query_one(f"#input-{number}", Input) for number in range(len(self.original))]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """An open list of choices needs the arrows for itself."""
        return action != "move" or not any(each.expanded for each in self.query(Select))

    def action_move(self, by: int) -> None:
        (self.focus_next if by > 0 else self.focus_previous)()

    def on_input_submitted(self) -> None:
        self.action_apply()

    def action_apply(self) -> None:
        typed = (field.value.strip() for field in self._fields())
        rows = zip(typed, self.original, self.given, strict=True)
        edited = [given if text == original else text for text, original, given in rows if text]
        inputs = (*edited, *self.query_one("#more", Input).value.split())
        try:
            for text in inputs:
                check_input(text)
        except MinifuserError as error:
            self.query_one(".note", Static).update(Text(str(error), "bold red"))
            return
        self.dismiss(
            replace(
                self.request,
                inputs=inputs if set(inputs) != {OWN} else (),
                skip=tuple(
                    name
                    for name in OPTIONAL_PASSES
                    if not self._is_on(name) and name not in self.fixed
                ),
                forbid=tuple(self.query_one("#forbid", Input).value.split()),
                schedule=str(self.query_one("#schedule", Select).value) or None,
                products=str(self.query_one("#products", Select).value) or None,
                device=str(self.query_one("#device", Select).value) or None,
            )
        )
