"""A GRU cell, as TorchScript source: its matrix products and its gates are one kernel."""

import numpy as np

import minifuser as mf

script_gru = mf.script("""
def forward(self, x, hidden, w_in, w_hidden, b_in, b_hidden):
    x_reset, x_update, x_new = F.linear(x, w_in, b_in).chunk(3, 1)
    h_reset, h_update, h_new = F.linear(hidden, w_hidden, b_hidden).chunk(3, 1)
    reset = torch.sigmoid(x_reset + h_reset)
    update = torch.sigmoid(x_update + h_update)
    new = torch.tanh(x_new + reset * h_new)
    return new + update * (hidden - new)
""")


def inputs(random):
    shapes = [(256, 128), (256, 256), (768, 128), (768, 256), 768, 768]
    return [0.1 * random.standard_normal(shape, np.float32) for shape in shapes]
