import ast
import gc
import threading

import pytest

from minifuser.syntax import syntax_tree

SOURCE = "y = np.exp(x) * [1, 2, (3, 4)]\n" * 500


def test_a_parse_that_another_thread_overtakes_gives_the_whole_tree():
    """Before Python 3.12 the collector runs, and lets other threads run, inside `ast.parse`."""
    expected, others = ast.dump(ast.parse(SOURCE)), []

    def overtake(phase, info):
        if len(others) < 5:
            others.append(threading.Thread(target=ast.parse, args=["1"]))
            others[-1].start()
            others[-1].join()

    gc.callbacks.append(overtake)
    try:
        tree = syntax_tree(SOURCE)
    finally:
        gc.callbacks.remove(overtake)
    assert others
    assert ast.dump(tree) == expected


def test_any_other_failure_of_the_parser_is_raised(monkeypatch):
    def fail(source, mode):
        raise SystemError("something else")

    with monkeypatch.context() as patched, pytest.raises(SystemError, match="something else"):
        patched.setattr(ast, "parse", fail)
        syntax_tree("1")
