"""PyTorch's operators (aten/), and the readers of programs that use them.

Those are torchscript/ and dynamo/. Only dynamo/ needs PyTorch to be installed.
"""
