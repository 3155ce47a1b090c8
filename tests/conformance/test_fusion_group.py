import pytest

import minifuser as mf
from compare import assert_same, counting, kinds, noise
from minifuser.runtime import register_fusion

A, B = noise(2, 3, 4), noise(2, 3, 4, seed=1)


def original(a, b):
    c = a * b
    d = c * a
    return d


def renamed(left, right):
    product = left * right
    return product * left


def group_of(function):
    (node,) = mf.explain(function, A, B).steps[-1].graph.nodes
    return node


def test_two_products_become_one_group_that_holds_its_subgraph():
    group = group_of(original)
    assert group.kind == "FusionGroup"
    assert kinds(group.subgraph) == ["mul", "mul"]
    assert_same(mf.interpret(group.subgraph, A, B), original(A, B))


def test_names_do_not_count_in_the_key():
    assert str(group_of(original).subgraph) != str(group_of(renamed).subgraph)
    assert register_fusion(group_of(original)) == register_fusion(group_of(renamed))


def test_ops_wiring_and_constants_do():
    functions = [
        original,
        lambda a, b: a * b + a,
        lambda a, b: a * b * b,
        lambda a, b: a * b * 2.0,
        lambda a, b: a * b * 3.0,
        lambda a, b: a * b * 0.0,
        lambda a, b: a * b * -0.0,
    ]
    assert len({register_fusion(group_of(each)) for each in functions}) == len(functions)


@pytest.mark.kernel
@pytest.mark.small
def test_groups_with_one_key_share_their_kernel():
    mf.jit(original)(A, B)
    with counting() as grown:
        assert_same(mf.jit(renamed)(A, B), original(A, B))
    assert (grown.builds, grown.launches) == (0, 1)


def test_only_a_group_can_be_registered():
    with pytest.raises(mf.MinifuserError, match="takes a FusionGroup"):
        register_fusion(group_of(original).subgraph.nodes[0])
