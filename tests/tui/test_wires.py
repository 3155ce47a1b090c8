"""Read the drawn gutter back, from its characters alone, and find the graph that was drawn."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from minifuser.display.stages import stages_of
from minifuser_tui.examples import example_names
from minifuser_tui.explorer.rows import box_key, graph_rows
from minifuser_tui.explorer.wires import MOST_LANES, Wiring, draw_wires
from minifuser_tui.programs import Request

FROM_ABOVE, GOES_DOWN, TAPS = set("│├┤┼╰╯┴╵●"), set("│├┤┼"), set("├┤┼╰╯┴╵●")


def assert_reads_back(rows):
    hanging = {}  # For each lane: the value that left the row above, and whether it must go on.
    for row, gutter in zip(rows, draw_wires(rows), strict=True):
        lanes, below, read = gutter.cells[::2], {}, []
        dots = [lane for lane, cell in enumerate(lanes) if cell in "○●"]
        for lane, cell in enumerate(lanes):
            name, must_go_on = hanging.pop(lane, (None, False))
            assert cell in FROM_ABOVE or not must_go_on, "a wire breaks off"
            assert name or cell not in FROM_ABOVE, "a wire comes from nowhere"
            read += [name] * (cell in TAPS)
            if cell in GOES_DOWN:
                below[lane] = (name, True)
        assert sorted(read) == sorted(set(row.reads))
        assert sorted(gutter.values[lane] for lane in dots) == sorted(row.defines)
        hanging = below | {lane: (gutter.values[lane], False) for lane in dots}

        touched = [2 * lane for lane, cell in enumerate(lanes) if cell in TAPS or cell == "○"]
        bar = gutter.cells[min(touched, default=0) : max(touched, default=0)]
        assert " " not in bar and "─" not in gutter.cells.replace(bar, "", 1)
    assert not any(must_go_on for _, must_go_on in hanging.values())


@pytest.mark.parametrize("name", example_names())
def test_every_stage_of_an_example_reads_back_with_its_boxes_open_or_closed(name):
    for stage in stages_of(Request(name).load().compilation()):
        for closed in ((), {box_key(block) for block in stage.blocks()}):
            assert_reads_back([row.wiring for row in graph_rows(stage, closed, {})])


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.tuples(st.lists(st.integers(0, 99), max_size=4), st.integers(0, 2)), max_size=10)
)
def test_any_graph_reads_back(shape):
    rows, names = [], []
    for picks, count in shape:
        reads = [names[pick % len(names)] for pick in picks if names]
        rows.append(Wiring(reads, [f"v{len(names) + number}" for number in range(count)]))
        names += rows[-1].defines
    assert_reads_back(rows)


def test_too_many_wires_are_left_out_and_never_doubled_up():
    names = [f"v{number}" for number in range(50)]
    gutters = draw_wires([*(Wiring((), [name]) for name in names), Wiring(names)])
    assert gutters[-1].values == tuple(names[:MOST_LANES])
