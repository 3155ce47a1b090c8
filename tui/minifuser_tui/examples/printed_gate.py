"""A gated unit with a loop, as PyTorch prints its graph: what a bug report might hold."""

import numpy as np

import minifuser as mf

printed_gate = mf.from_torchscript("""
graph(%x.1 : Tensor,
      %bias.1 : Tensor):
  %17 : bool = prim::Constant[value=1]()
  %6 : int = prim::Constant[value=2]()
  %7 : int = prim::Constant[value=1]()
  %23 : float = prim::Constant[value=0.10000000000000001]()
  %5 : Tensor = aten::add(%x.1, %bias.1, %7)
  %8 : Tensor[] = aten::chunk(%5, %6, %7)
  %a.1 : Tensor, %b.1 : Tensor = prim::ListUnpack(%8)
  %13 : Tensor = aten::sigmoid(%b.1)
  %y.1 : Tensor = aten::mul(%a.1, %13)
  %y : Tensor = prim::Loop(%6, %17, %y.1)
    block0(%18 : int, %y.15 : Tensor):
      %22 : Tensor = aten::mul(%y.15, %y.15)
      %24 : Tensor = aten::mul(%22, %23)
      %y.9 : Tensor = aten::sub(%y.15, %24, %7)
      -> (%17, %y.9)
  return (%y)
""")


def inputs(random):
    return [random.standard_normal(shape, np.float32) for shape in [(512, 2048), 2048]]
