import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import minifuser as mf
from minifuser.ir import Symbol, SymbolTable
from minifuser.ir.symbol import BUILT_IN_NAMES


def test_built_in_names_come_first():
    table = SymbolTable()
    assert [table.from_id(id) for id in range(3)] == ["Param", "Return", "Constant"]
    assert Symbol("Param").id == 0


def test_each_new_string_takes_the_next_id_and_keeps_it():
    table = SymbolTable()
    first, second = table.intern("What"), table.intern("What2")
    assert (first.id, second.id) == (len(BUILT_IN_NAMES), len(BUILT_IN_NAMES) + 1)
    assert table.intern("What") is first
    assert table.from_id(second.id) == "What2"


def test_a_fresh_table_knows_nothing_of_another():
    SymbolTable().intern("one")
    assert SymbolTable().intern("two").id == len(BUILT_IN_NAMES)


def test_an_id_gives_its_symbol_back():
    assert Symbol.from_id(Symbol("tanh").id) is Symbol("tanh")
    with pytest.raises(mf.MinifuserError, match="no symbol has the id -1"):
        Symbol.from_id(-1)


def test_a_name_may_have_a_namespace():
    assert (Symbol("aten::add").namespace, Symbol("aten::add").unqualified) == ("aten", "add")
    assert (Symbol("add").namespace, Symbol("add").unqualified) == ("", "add")
    assert Symbol("aten::add").id != Symbol("add").id


def test_threads_agree_on_every_id():
    table, names = SymbolTable(), [f"name{number}" for number in range(2000)]
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda _: [table.intern(name).id for name in names], range(8)))
    assert all(ids == seen[0] for ids in seen)
    assert sorted(seen[0]) == list(range(len(BUILT_IN_NAMES), len(BUILT_IN_NAMES) + len(names)))


def test_a_symbol_is_still_interned_after_pickling():
    assert pickle.loads(pickle.dumps(Symbol("add"))) is Symbol("add")
