"""The kinds of program that PyTorch's fuser was made for, as TorchScript.

Each has its source, its arguments, and its number of matrix products.
"""

from compare import noise

GATE_TERMS = ("x.mm(w_x.t())", "h.mm(w_h.t())", "b_x", "b_h")


def arrays(*shapes):
    return tuple(noise(*shape, seed=seed) / 2 for seed, shape in enumerate(shapes))


def lstm(terms=GATE_TERMS):
    return f"""
        def f(x, h, c, w_x, w_h, b_x, b_h):
            i, keep, g, o = ({" + ".join(terms)}).chunk(4, 1)
            c = keep.sigmoid() * c + i.sigmoid() * g.tanh()
            return o.sigmoid() * c.tanh(), c
    """


MI_LSTM = """
    def f(x, h, c, w_x, w_h, both, from_x, from_h, bias):
        a, b = x @ w_x.t(), h @ w_h.t()
        i, keep, g, o = torch.chunk(both * a * b + from_x * a + from_h * b + bias, 4, dim=1)
        c = torch.sigmoid(keep) * c + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(c), c
"""
GRU = """
    def f(x, h, w_x, w_h, b_x, b_h):
        x_reset, x_update, x_new = F.linear(x, w_x, b_x).chunk(3, 1)
        h_reset, h_update, h_new = torch.addmm(b_h, h, w_h.t()).chunk(3, 1)
        new = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
        return torch.lerp(new, h, (x_update + h_update).sigmoid())
"""
BOX_IOU = """
    def f(a, b):
        a, b = a.unsqueeze(1), b.unsqueeze(0)
        width = (torch.min(a[..., 2], b[..., 2]) - torch.max(a[..., 0], b[..., 0])).clamp(min=0)
        height = (torch.min(a[..., 3], b[..., 3]) - torch.max(a[..., 1], b[..., 1])).clamp(min=0)
        area_a = (a[..., 2] - a[..., 0]) * (a[..., 3] - a[..., 1])
        area_b = (b[..., 2] - b[..., 0]) * (b[..., 3] - b[..., 1])
        return width * height / (area_a + area_b - width * height)
"""
CHUNK_OF_A_SUM = """
    def f(x, y):
        left, right = (x + y).chunk(2, 1)
        return left * right
"""
CONCAT = "def f(x, y):\n    return torch.cat([x + y, x * y])"

_CELL = (3, 7), (3, 5), (3, 5), (20, 7), (20, 5)
_BOXES = tuple(abs(each).cumsum(1) for each in arrays((5, 4), (7, 4)))
PROGRAMS = {
    "LSTM": (lstm(), arrays(*_CELL, (20,), (20,)), 2),
    "MiLSTM": (MI_LSTM, arrays(*_CELL, *[(20,)] * 4), 2),
    "GRU": (GRU, arrays((3, 7), (3, 5), (15, 7), (15, 5), (15,), (15,)), 2),
    "box IoU": (BOX_IOU, _BOXES, 0),
    "a chunk of a sum": (CHUNK_OF_A_SUM, arrays((5, 6), (5, 6)), 0),
    "a concat of a sum and a product": (CONCAT, arrays((5, 3), (5, 3)), 0),
}
