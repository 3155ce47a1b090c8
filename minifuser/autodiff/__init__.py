"""Reverse-mode automatic differentiation. In the order in which a gradient meets the files:

    grad.py            `grad`, `value_and_grad` and `vjp`
    pullbacks.py       match nested arguments and results with their gradients
    tape.py            trace the function, and record the request as one `Gradient` node
    backward.py        write that node out as ops, by the rules in derivatives.py
    masks.py           keep the NaNs of masked elements out, after each rule
    differentiate.py   the pass: save each forward value that is needed, or recompute it

Longer rules are in long_products.py, library_derivatives.py and linear_algebra.py.

grad.py makes jitted functions, so it comes after runtime/. The others come straight after passes/.
"""
