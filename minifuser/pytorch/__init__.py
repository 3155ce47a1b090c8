"""PyTorch's operators (aten/), and the readers of programs that use them. None needs PyTorch."""
