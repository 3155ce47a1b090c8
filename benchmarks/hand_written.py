"""The workloads again, for the two peers that cannot run NumPy's text as it stands."""

import math

import numba
import numpy as np
from numba import prange

f32 = np.float32
parallel = numba.njit(parallel=True, error_model="numpy")


# numexpr reads a Python float as float64, so such constants come as float32 arguments. It has one
# result for each expression, and no concatenation. Its reductions run on one core, and come last.


def numexpr_programs(evaluate):
    def lstm_cell(cx, o, g, f, i):
        cy = evaluate("cx / (1 + exp(-f)) + tanh(g) / (1 + exp(-i))", locals())
        return evaluate("tanh(cy) / (1 + exp(-o))", locals()), cy

    def lstm_gates_sliced(gates, bias, cx):
        (i, f, g, o), (bi, bf, bg, bo) = np.split(gates, 4, axis=1), np.split(bias, 4)
        cy = evaluate("cx / (1 + exp(-f - bf)) + tanh(g + bg) / (1 + exp(-i - bi))", locals())
        return evaluate("tanh(cy) / (1 + exp(-o - bo))", locals()), cy

    def bias_gelu(x, b):
        k, c = f32(0.7978845608), f32(0.044715)
        return evaluate("(x + b) / 2 * (1 + tanh(k * (x + b + c * (x + b) ** 3)))", locals())

    def haversine(a1, o1, a2, o2):
        h = "sin((a2 - a1) / 2) ** 2 + cos(a1) * cos(a2) * sin((o2 - o1) / 2) ** 2"
        return evaluate(f"12742 * arcsin(sqrt({h}))", locals())

    def heat_stencil(u):
        c, n, s, w, e = u[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:]
        return evaluate("c + 0.2 * (n + s + w + e - 4 * c)", locals())

    return {
        "relu_tanh": lambda a, b: evaluate("tanh(where(a + b < 0, 0, a + b))", locals()),
        "linear_mix": lambda a, b, c: evaluate("2 * a + 3 * b - a * c", locals()),
        "lstm_cell": lstm_cell,
        "lstm_cell_transposed": lstm_cell,
        "lstm_gates_sliced": lstm_gates_sliced,
        "mixed_layouts": lambda a, b: evaluate("a * b + 1", locals()),
        "bias_gelu": bias_gelu,
        "haversine": haversine,
        "heat_stencil": heat_stencil,
        "normalize_image": lambda x, m, s: evaluate("(x - 255 * m) / (255 * s)", locals()),
    }


@parallel
def relu_tanh(a, b):
    return np.tanh(np.maximum(a + b, f32(0)))


@parallel
def linear_mix(a, b, c):
    return f32(2) * a + f32(3) * b - a * c


@numba.njit(error_model="numpy", inline="always")
def _cell(cx, o, g, f, i):
    cy = cx / (f32(1) + math.exp(-f)) + math.tanh(g) / (f32(1) + math.exp(-i))
    return math.tanh(cy) / (f32(1) + math.exp(-o)), cy


@parallel
def lstm_cell(cx, o, g, f, i):
    hy, cy = np.empty_like(cx), np.empty_like(cx)
    for a in prange(cx.shape[0]):
        for b in range(cx.shape[1]):
            for c in range(cx.shape[2]):
                hy[a, b, c], cy[a, b, c] = _cell(
                    cx[a, b, c], o[a, b, c], g[a, b, c], f[a, b, c], i[a, b, c]
                )
    return hy, cy


def lstm_cell_transposed(*gates):
    return tuple(result.T for result in lstm_cell(*(gate.T for gate in gates)))


@parallel
def lstm_gates_sliced(gates, bias, cx):
    hy, cy, n = np.empty_like(cx), np.empty_like(cx), cx.shape[1]
    for row in prange(len(cx)):
        for at in range(n):
            i, f = gates[row, at] + bias[at], gates[row, n + at] + bias[n + at]
            g = gates[row, 2 * n + at] + bias[2 * n + at]
            o = gates[row, 3 * n + at] + bias[3 * n + at]
            hy[row, at], cy[row, at] = _cell(cx[row, at], o, g, f, i)
    return hy, cy


@parallel
def mixed_layouts(a, b):
    return a * b + f32(1)


@parallel
def product_concat(a, b):
    n = a.shape[1]
    result = np.empty((len(a), 2 * n), f32)
    for row in prange(len(a)):
        for at in range(n):
            result[row, at], result[row, n + at] = a[row, at], a[row, at] * b[row, at]
    return result


@parallel
def bias_gelu(x, bias):
    result = np.empty_like(x)
    for row in prange(len(x)):
        for at in range(len(bias)):
            v = x[row, at] + bias[at]
            inner = f32(0.7978845608) * (v + f32(0.044715) * v * v * v)
            result[row, at] = f32(0.5) * v * (f32(1) + math.tanh(inner))
    return result


@parallel
def softmax(x):
    result = np.empty_like(x)
    for row in prange(len(x)):
        top, total = x[row].max(), f32(0)
        for at in range(x.shape[1]):
            result[row, at] = math.exp(x[row, at] - top)
            total += result[row, at]
        for at in range(x.shape[1]):
            result[row, at] /= total
    return result


@parallel
def residual_layer_norm(x, residual, gain, bias):
    result, n = np.empty_like(x), x.shape[1]
    for row in prange(len(x)):
        total, squares = f32(0), f32(0)
        for at in range(n):
            result[row, at] = x[row, at] + residual[row, at]
            total += result[row, at]
        for at in range(n):
            result[row, at] -= total / f32(n)
            squares += result[row, at] * result[row, at]
        deviation = math.sqrt(squares / f32(n) + f32(1e-5))
        for at in range(n):
            result[row, at] = result[row, at] / deviation * gain[at] + bias[at]
    return result


@parallel
def column_squared_error(a, b):
    parts = np.zeros((64, a.shape[1]), f32)
    for part in prange(64):
        for row in range(part * len(a) // 64, (part + 1) * len(a) // 64):
            for at in range(a.shape[1]):
                parts[part, at] += (a[row, at] - b[row, at]) ** 2
    return parts.sum(axis=0)


@parallel
def haversine(lat1, lon1, lat2, lon2):
    h = np.sin((lat2 - lat1) / 2) ** 2
    h = h + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742 * np.arcsin(np.sqrt(h))


@parallel
def heat_stencil(u):
    result = np.empty((u.shape[0] - 2, u.shape[1] - 2))
    for y in prange(result.shape[0]):
        for x in range(result.shape[1]):
            around = u[y, x + 1] + u[y + 2, x + 1] + u[y + 1, x] + u[y + 1, x + 2]
            result[y, x] = u[y + 1, x + 1] + 0.2 * (around - 4 * u[y + 1, x + 1])
    return result


@parallel
def normalize_image(image, mean, std):
    result, shift, scale = np.empty(image.shape, f32), f32(255) * mean, f32(255) * std
    for y in prange(image.shape[0]):
        for x in range(image.shape[1]):
            for colour in range(3):
                result[y, x, colour] = (f32(image[y, x, colour]) - shift[colour]) / scale[colour]
    return result
