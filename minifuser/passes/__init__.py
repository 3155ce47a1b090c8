"""The passes: each takes a graph, and returns a new one with the decisions that it took.

compile.py runs them in this order. Beside each are the files that help it:

    fold_constants.py
    simplify.py                patches.py
    keep_axes.py
    common_subexpressions.py
    dead_code.py
    split_concatenations.py
    lift_views.py
    fuse.py                    groups.py, legality.py, profit.py, device_limits.py
                               for products: spaces.py, product_profit.py, blas.py, repeat_masks.py

They share rewriter.py, view_chains.py, costs.py and options.py. decisions.py and steps.py are the
record of what they did. fast_math.py is wrong on purpose, for trying the checks.
"""
