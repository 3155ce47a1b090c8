"""Every check against NumPy, with the worst elements and a histogram for the chosen one."""

from __future__ import annotations

from itertools import pairwise

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import DataTable, Static

from minifuser.checks.differences import ULP_BINS, Difference
from minifuser.checks.verification import Check
from minifuser.display.checks import CHECK_HEADINGS, ERROR_NOTE, check_row, format_ulps, outcome
from minifuser_tui.explorer.details import mark
from minifuser_tui.explorer.dialogs import Dialog

BAR_WIDTH = 10


class ChecksDialog(Dialog[Check]):
    """Its answer is a check to go to."""

    TITLE = "Against NumPy (Enter goes there)"

    def __init__(self, checks: list[Check]) -> None:
        super().__init__()
        self.checks = checks

    def contents(self) -> ComposeResult:
        yield DataTable(cursor_type="row")
        yield Horizontal(Static(id="worst"), Static(id="histogram"))
        yield Static(ERROR_NOTE, classes="note")

    def on_mount(self) -> None:
        table: DataTable[Text] = self.query_one(DataTable)
        table.add_columns(*CHECK_HEADINGS[:-1])
        for check in self.checks:
            subject, result, *errors, _ = map(Text, check_row(check))
            table.add_row(subject, Text.assemble(mark(check), " ", result), *errors)
        # Open at the first failure, or else where there is an error to look at.
        failed = [at for at, check in enumerate(self.checks) if not check.passed]
        table.move_cursor(row=failed[0] if failed else len(self.checks) - 1)

    def on_data_table_row_highlighted(self, message: DataTable.RowHighlighted) -> None:
        check = self.checks[message.cursor_row]
        self.query_one("#worst", Static).update(_worst_elements(check))
        self.query_one("#histogram", Static).update(_histogram(check.worst))

    def on_data_table_row_selected(self, message: DataTable.RowSelected) -> None:
        self.dismiss(self.checks[message.cursor_row])


def _worst_elements(check: Check) -> RenderableType:
    difference = check.worst
    if check.why_not_run:
        return Text(outcome(check))
    if not difference.worst:
        return Text(difference.problem or "Every element is exactly NumPy's.")
    table = Table(
        "index", "ours", "NumPy's", "ULP", box=None, pad_edge=False, collapse_padding=True
    )
    table.title, table.title_justify = Text(f"Worst in {difference.name}", "bold"), "left"
    for each in difference.worst:
        index = ",".join(map(str, each.index))
        table.add_row(*map(Text, (index, each.got, each.expected, format_ulps(each.ulps))))
    return table


def _histogram(difference: Difference) -> Table:
    labels = ["0", *(f"≤{high}" if high < 1e9 else f">{low}" for low, high in pairwise(ULP_BINS))]
    most, total = max(*difference.histogram, 1), max(sum(difference.histogram), 1)
    table = Table.grid(padding=(0, 1))
    for side in ("right", "right", "left"):
        table.add_column(justify=side, no_wrap=True)
    for label, count in zip(labels, difference.histogram, strict=True):
        share = f"{count / total:.0%}" if count * 100 >= total or not count else "<1%"
        bar = "█" * round(BAR_WIDTH * count / most) or "▏" * bool(count)
        table.add_row(f"{label} ULP", share, Text(bar, "cyan"))
    return table
