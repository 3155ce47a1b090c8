import numpy as np
import pytest

import minifuser as mf
from minifuser.ir import (
    AttributeKind,
    Attributes,
    MissingAttributeError,
    Symbol,
    WrongAttributeKindError,
)

GRAPH = mf.parse("graph(%x : Tensor):\n  %y = tanh(%x)\n  return (%y)")
SAMPLES = {"FLOAT": 3.4, "INT": 5, "STRING": "what", "ARRAY": np.arange(3), "GRAPH": GRAPH}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_kind_and_a_list_of_it_read_back(name):
    value = SAMPLES[name]
    attributes = Attributes().set(Symbol("one"), value).set(Symbol("many"), [value, value])
    assert np.all(attributes.read("one", AttributeKind[name]) == value)
    first, second = attributes.read("many", AttributeKind[name + "S"])
    assert np.all(first == value) and np.all(second == value)


def test_setting_again_may_change_the_kind():
    attributes = Attributes().set("alpha", 3.4).set("alpha", "no")
    assert (attributes.kind_of("alpha"), attributes["alpha"]) == (AttributeKind.STRING, "no")
    assert len(attributes) == 1


def test_a_missing_key_and_a_wrong_kind_are_different_errors():
    attributes = Attributes({"alpha": 3.4})
    assert "alpha" in attributes and "beta" not in attributes
    with pytest.raises(MissingAttributeError, match="no attribute 'beta'") as missing:
        attributes.read("beta", AttributeKind.FLOAT)
    with pytest.raises(WrongAttributeKindError, match="float, not int") as wrong:
        attributes.read("alpha", AttributeKind.INT)
    assert not isinstance(missing.value, WrongAttributeKindError)
    assert not isinstance(wrong.value, MissingAttributeError)


def test_changing_a_copy_leaves_the_original_alone():
    original = Attributes({"alpha": 3.4, "names": ["hi", "now"]})
    duplicate = original.copy().set("alpha", 5).set("beta", 1)
    assert original.as_dict() == {"alpha": 3.4, "names": ("hi", "now")}
    assert duplicate.as_dict() == {"alpha": 5, "names": ("hi", "now"), "beta": 1}


def test_an_array_is_not_shared_with_whoever_set_it():
    array = np.arange(3)
    attributes = Attributes({"value": array})
    array[0] = 9
    assert attributes["value"].tolist() == [0, 1, 2]


def test_a_node_keeps_its_attributes_fixed():
    with pytest.raises(mf.MinifuserError, match="immutable"):
        GRAPH.nodes[0].attributes.set("alpha", 1)


@pytest.mark.parametrize("value", [None, {1: 2}, [1, "two"], [[1]]])
def test_other_values_are_refused(value):
    with pytest.raises(WrongAttributeKindError):
        Attributes().set("alpha", value)
