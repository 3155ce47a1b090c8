"""Whether a node is part of a gradient steers the fuser, so it is data of the node itself."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

import minifuser as mf
from minifuser.ir import Node, Origin, Value

# A gradient, as version 1 printed it: with `# file:line, backward`.
VERSION_1 = (Path(__file__).parent / "version_1.ir").read_text()
# What each kernel stores. Version 1 left every product to BLAS, which stored `z`.
FUSION = {"blas": [["hidden"], ["d_z"], ["d_w"]], None: [["z", "hidden"], ["d_z"], ["d_w"]]}
w, x = np.ones((2, 512, 512), np.float32)


def fusion_of(program):
    def stored(products):
        kernels = mf.explain(mf.jit(program, options=mf.Options(products=products)), w, x).kernels
        return [[value.name for value in kernel.group.outputs] for kernel in kernels]

    return {products: stored(products) for products in FUSION}


def marks(graph):
    return [node.is_backward for node in graph.nodes]


def test_version_1_text_opens_whole_and_fuses_as_it_did():
    graph = mf.parse(VERSION_1)
    lines = [line for line in VERSION_1.splitlines() if " = " in line]
    assert marks(graph) == [line.endswith(", backward") for line in lines]
    assert str(graph).splitlines() == [
        re.sub(r"(  # .*)(, backward)", r"\2\1", line) for line in VERSION_1.splitlines()
    ]
    assert fusion_of(graph) == FUSION


def test_version_1_text_inside_a_file_fuses_as_it_did():
    function = mf.export(mf.parse(VERSION_1), w, x)
    old = replace(function, _program=function._program._replace(graph=VERSION_1))
    for each in (function, old):
        assert fusion_of(mf.Function.deserialize(each.serialize())) == FUSION


def test_the_mark_changes_the_fusion():
    unmarked = fusion_of(mf.parse(VERSION_1.replace(", backward", "")))
    assert all(unmarked[products] != FUSION[products] for products in FUSION)


def test_comments_do_not():
    text = re.sub("#.*", "", str(mf.parse(VERSION_1)))
    assert fusion_of(mf.parse(text)) == FUSION


def test_nor_do_origins():
    graph = mf.parse(VERSION_1)
    bare = replace(graph, nodes=tuple(replace(node, origin=None) for node in graph.nodes))
    assert marks(bare) == marks(mf.parse(str(bare))) == marks(graph)
    assert fusion_of(bare) == FUSION


def test_a_node_and_its_origin_agree_whichever_was_told():
    parts = "neg", (Value("x"),), (Value("y"),)
    for node in (
        Node(*parts, origin=Origin("model.py", 3, True)),
        Node(*parts, origin=Origin("model.py", 3), is_backward=True),
    ):
        assert node.is_backward and node.origin.is_backward
    forward = Node(*parts, origin=Origin("model.py", 3))
    assert not forward.is_backward and not forward.origin.is_backward
