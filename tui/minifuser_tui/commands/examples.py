"""`minifuser examples`."""

from rich.text import Text

from minifuser_tui.examples import example_module, example_names
from minifuser_tui.output import print_table, table_of


def list_examples() -> None:
    rows = [(Text(name, "bold"), str(example_module(name).__doc__)) for name in example_names()]
    print_table(table_of(("", ""), rows, align="<<"))
