"""The backend for `torch.compile`. Only this folder imports PyTorch.

    Python --Dynamo--> graphs of calls --AOTAutograd--> graphs of ATen operators

Dynamo breaks the program where it must. AOTAutograd writes the backward graph, and takes every
write out of both. So what comes here is pure, and each node says the type of its result.
"""
