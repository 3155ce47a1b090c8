"""The Textual app, and keeping the terminal to itself while it runs."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from textual import actions
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.screen import Screen
from textual.widgets import Input

from minifuser_tui.explorer.dialogs import ExamplesDialog, HelpDialog
from minifuser_tui.explorer.loaded import Place
from minifuser_tui.explorer.pane import Pane
from minifuser_tui.explorer.screen import KEYS, ExplorerScreen
from minifuser_tui.explorer.what_if_dialog import WhatIfDialog
from minifuser_tui.programs import Request

WIDE = 120  # From this many columns on, the graph and the code fit side by side.

APP_KEYS = [
    Binding("e", "examples", "examples", show=False, tooltip="Open an example"),
    Binding(
        "l", "toggle_dark", "light or dark", show=False, tooltip="Switch between light and dark"
    ),
    Binding("ctrl+p", "command_palette", "palette", show=False, tooltip="Search all commands"),
    Binding("question_mark", "help", "help", tooltip="This help"),
    Binding("q", "quit", "quit", tooltip="Quit"),
]


class Explorer(App[None]):
    TITLE = "minifuser"
    NOTIFICATION_TIMEOUT = 3
    CSS_PATH = "explorer.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDE, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "short"), (36, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [*APP_KEYS]

    def __init__(
        self, request: Request, step: str = "trace", decided: int | None = None, kernel: int = 0
    ) -> None:
        """A request with no program opens the list of examples."""
        super().__init__()
        self.request, self.place = request, Place(step, decided, kernel)
        _parse_actions_before_threads_start()

    def on_mount(self) -> None:
        if self.request.program:
            self.push_screen(ExplorerScreen(self.request, self.place))
        else:
            self.action_examples()

    def action_examples(self) -> None:
        self.push_screen(ExamplesDialog(), self._open_example)

    def _open_example(self, name: str | None) -> None:
        self.clear_notifications()
        is_open = isinstance(self.screen, ExplorerScreen)
        if name and is_open:
            self.switch_screen(ExplorerScreen(Request(name, device=self.request.device), Place()))
        elif name:
            self.push_screen(ExplorerScreen(replace(self.request, program=name), self.place))
        elif not is_open:
            self.exit()

    def action_help(self) -> None:
        self.push_screen(HelpDialog([*KEYS, *APP_KEYS]))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, ExplorerScreen):
            for key in (*KEYS, *APP_KEYS[:2]):
                target = screen if key in KEYS else self
                run = partial(self.run_action, key.action, target)
                yield SystemCommand(key.description.capitalize(), key.tooltip, run)
        yield from super().get_system_commands(screen)


def _parse_actions_before_threads_start() -> None:
    """Textual parses `step(1)` once, with `ast`, and that can fail as minifuser/syntax.py says."""
    for owner in (ExplorerScreen, Pane, ExamplesDialog, WhatIfDialog, Input, CommandPalette):
        for binding in Binding.make_bindings(owner.BINDINGS):
            actions.parse(binding.action)


@contextmanager
def terminal_kept_clean() -> Iterator[None]:
    """Textual catches `print`, but a driver writes straight to descriptors 1 and 2.

    So those lead nowhere for now, and Textual, which draws on `sys.__stderr__` and measures
    `sys.__stdout__`, gets a copy of the terminal.
    """
    with ExitStack() as undo:
        terminal = undo.enter_context(open(os.dup(1), "w", encoding="utf-8", errors="replace"))
        nowhere = undo.enter_context(open(os.devnull, "wb"))
        for descriptor, name in ((1, "__stdout__"), (2, "__stderr__")):
            original = os.dup(descriptor)
            undo.callback(os.close, original)
            undo.callback(os.dup2, original, descriptor)
            undo.callback(setattr, sys, name, getattr(sys, name))
            os.dup2(nowhere.fileno(), descriptor)
            setattr(sys, name, terminal)
        for name in ("stdin", "stderr"):
            undo.callback(setattr, sys, name, getattr(sys, name))
        sys.stdin = io.StringIO()  # A user's `input()` would take the keys, and wait unseen.
        sys.stderr = terminal  # If the app itself fails, Textual reports that here.
        yield
