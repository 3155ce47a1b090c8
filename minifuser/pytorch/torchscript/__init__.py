"""TorchScript, as source or as PyTorch's printed IR. Neither needs PyTorch.

Each is read by a small interpreter, which calls the functions in ../aten/. Those say in NumPy what
PyTorch's operators mean. Run on arrays, that gives the answer. Run on tracers, it gives a graph.
"""
