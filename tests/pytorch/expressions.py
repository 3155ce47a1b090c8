"""A use of every operator, by family. Semicolons and line ends separate the expressions."""

import re

import numpy as np

from compare import noise

ARRAYS = {
    "x": noise(4, 6),
    "y": noise(4, 6, seed=1),
    "p": abs(noise(4, 6, seed=2)) + 1,  # Positive.
    "u": np.tanh(noise(4, 6, seed=3)) * np.float32(0.9),  # Between -1 and 1.
    "v": noise(6, seed=4),
    "w": noise(6, 6, seed=5) / 2,
    "c": noise(2, 4, 6, seed=6),
    "image": noise(2, 4, 6, 7, seed=7),
    "filters": noise(6, 4, 3, 3, seed=8) / 4,
    "i": noise(4, 6, dtype=np.int32),
    "j": abs(noise(4, 6, dtype=np.int32, seed=1)) % 5 + 1,
    "k": np.array([3, 0, 2]),
    "mask": noise(4, 6, seed=9) > 0,
    "odd": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 2.5], np.float32),
}


def listed(text):
    return [each.strip() for each in re.split(r"[;\n]", text) if each.strip()]


def calls(names, arguments):
    return "".join(f"torch.{name}({arguments});" for name in names.split())


FAMILIES = {
    "functions of one tensor": (
        calls("exp exp2 expm1 sin cos tan atan arctan sinh cosh tanh asinh sigmoid erf erfc", "u")
        + calls("asin acos arcsin arccos atanh frac deg2rad rad2deg", "u")
        + calls("log log2 log10 log1p sqrt rsqrt reciprocal acosh", "p")
        + calls("abs absolute neg negative positive square floor ceil trunc fix round", "x * 3")
        + calls("sign sgn isnan isinf isfinite signbit logical_not nan_to_num relu", "odd")
        + calls("sqrt sigmoid abs neg floor round sign bitwise_not square isnan relu", "j")
        + "torch.round(x, decimals=1); odd.nan_to_num(1.0, 2.0, 3.0); torch.logit(u.abs()); ~mask"
    ),
    "functions of two tensors": (
        calls("add sub subtract rsub mul multiply div divide true_divide floor_divide", "x, p")
        + calls("eq ne not_equal lt less le less_equal gt greater ge greater_equal", "i, j")
        + calls("maximum minimum fmax fmin max min", "x, odd")
        + calls("remainder fmod atan2 arctan2 hypot copysign logaddexp xlogy", "x, p")
        + calls("remainder fmod floor_divide div bitwise_and bitwise_or bitwise_xor", "i, j")
        + calls("bitwise_left_shift bitwise_right_shift pow", "j, j")
        + calls("logical_and logical_or logical_xor", "i, mask")
    ),
    "operators": """
        x + 1; 1 + x; 2 - x; x * 0.5; 2 / p; x / 2; -x; i // j; i % j; i // 2; x % 2; i / j
        x ** 2; x ** 3; p ** 0.5; p ** -0.5; p ** -1; p ** -2; p ** 1.5; 2 ** x; p ** y; x ** 0
        i ** 2; j ** 0.5; 2.0 ** j; i & j; i | 3; mask ^ (x > 0); j << 2; i >> 1; x @ w
        x < 0.5; 0.5 < x; i == 3; i >= 0.5; mask & (x > y); mask + mask; mask * 2; abs(x)
        torch.add(x, y, alpha=2); torch.sub(i, j, alpha=3); torch.rsub(x, 1, alpha=2)
        torch.div(i, j, rounding_mode='trunc'); torch.div(x, p, rounding_mode='floor')
        torch.div(x, p, rounding_mode='trunc'); torch.div(i, -2, rounding_mode='floor')
    """,
    "choices": """
        torch.addcmul(x, y, p); x.addcmul(y, p, value=0.5); torch.addcdiv(x, y, p, value=2)
        torch.lerp(x, y, 0.25); x.lerp(y, u); x.clamp(-0.5, 0.5); x.clamp(min=0); x.clip(max=1)
        i.clamp(-0.5, 2.5); x.clamp(y, p); odd.clamp(0, 1); x.clamp_min(0.1); i.clamp_max(3)
        torch.where(mask, x, y); torch.where(mask, i, x); torch.where(mask, x, 0.5)
        torch.where(mask, 1.0, 0.0); torch.where(mask, 1, i); x.where(mask, y)
        x.masked_fill(mask, float('-inf')); i.masked_fill(mask, 2.5); v.masked_fill(mask, 1)
    """,
    "reductions": (
        calls("sum mean prod var std amax amin max min argmax argmin var_mean std_mean", "x")
        + calls("sum mean prod var std amax amin max min argmax argmin var_mean std_mean", "c, 1")
        + calls("sum mean var std amax logsumexp", "c, dim=[0, -1], keepdim=True")
        + calls("sum prod any all max argmax count_nonzero", "j")
        + calls("sum any all max cumsum count_nonzero", "mask, 1")
        + """
        x.sum(dtype=torch.float64); i.sum(1, dtype=torch.float32); i.mean(dtype=torch.float32)
        x.var(False); x.std(1, unbiased=False); x.var(1, correction=2); x.std(1, True, True)
        x.max(1, keepdim=True)[0]; x.min(dim=0).indices; x.max(-1).values; odd.max(0)
        x.cumsum(1); x.cumprod(0); x.logsumexp(1); x.sum().sum(0); x[:0].sum(0); mask.byte().any()
        torch.linalg.vector_norm(x, 1, [1]); x.sort(); i.sort(stable=True, descending=True)
        x.argsort(0); x.topk(2); x.topk(3, 0, largest=False).indices; x.argmax(1, keepdim=True)
        x.any(dim=[]); mask.all(dim=[], keepdim=True); x.sum([]); x.sum().sort(); x.sum().argsort()
        """
    ),
    "views": """
        x.view(6, 4); x.view([-1]); x.reshape(2, -1, 3); x.t().reshape(-1); x.view_as(y.t())
        x.reshape_as(y.t()); c.flatten(); c.flatten(1); c.flatten(0, 1); x.unflatten(1, [2, 3])
        x.unsqueeze(0); x.unsqueeze(-1); c[:1].squeeze(); c[:1, :1].squeeze(1); c.squeeze(0)
        c.transpose(0, 1); c.transpose(-1, -2); c.swapaxes(0, 2); c.swapdims(1, 1); x.t(); v.t()
        x.T; c.mT; c.permute(2, 0, 1); c.permute([0, -1, 1]); c.movedim(0, 2); c.moveaxis(2, 0)
        v.expand(3, 6); x[:, :1].expand(2, -1, 5); v.expand_as(x); v.broadcast_to([2, 6])
        v.repeat(2, 2); x.repeat([1, 2]); x.tile([2]); x.select(1, -1); x.narrow(1, -4, 3)
        x.t().contiguous().view(-1); x.clone(); x.detach(); x.cpu(); x.sum().view(1)
        x.flip([0]); x.roll(1, 1); x.roll(2); x.tril(); c.triu(1); x.repeat_interleave(2, 1)
        w.diagonal(); c.diagonal(1, 1, 2); x.ravel()
    """,
    "pieces": """
        x.chunk(4, 1)[2]; x.chunk(2)[1]; x.split(4, 1)[1]; x.split([1, 3])[1]; x.unbind(1)[4]
        x.split_with_sizes([2, 4], 1)[0]; x.unsafe_chunk(3, 1)[1]; x.unsafe_split(2)[1]
        torch.cat([x, y]); torch.cat((x, i), 1); torch.concat([x, y], dim=-1); torch.cat([x, v[:0]])
        torch.concatenate([v, v]); torch.stack([x, y]); torch.stack([x, y, p], -1)
        torch.hstack([x, y]); torch.hstack([v, v]); torch.vstack([v, x])
        F.pad(x, [1, 2]); F.pad(x, [1, 0, 0, 2], value=1.5); F.pad(c, [2, 1], mode='reflect')
        F.pad(c, [2, 1], mode='replicate'); F.pad(c, [1, 1], mode='circular'); F.pad(x, [-1, 2])
        F.pad(c, [-2, 4], mode='reflect'); F.pad(c, [3, -2], mode='circular'); F.pad(x, [2, -6])
    """,
    "indexing": """
        x[1]; x[-1, 2]; x[1:3]; x[:, ::2]; x[:, -2:]; c[..., 1]; c[0, ..., 1:]; x[None]; x[:, None]
        x[2:100]; x[3:1]; c[..., None]; x[k]; x[:, k]; x[k, k]; c[0, :, k]; c[:, k, 1:]; x[mask]
        c[:, mask]; x[None, k]; x.index_select(1, k); x.masked_select(mask)
        x.gather(1, j.long()); x.gather(0, k.view(1, 3)); x.index_put([k], v); mask.nonzero()
        F.one_hot(k, 5); x[mask.byte()]; torch.where(mask)[1]
        x.sum().index_select(0, k[1:2]); v[0] * torch.tensor([[2]])
    """,
    "creation and conversion": """
        torch.zeros(2, 3); torch.ones([2], dtype=torch.int32); torch.full([2, 2], 7)
        torch.full([2], 0.5, dtype=torch.half); torch.zeros_like(i); torch.empty(0, 2)
        torch.ones_like(x, dtype=torch.long); torch.full_like(i, 2.5); torch.empty_like(x[:0])
        i.new_zeros([2, 3]); x.new_ones([2], dtype=torch.uint8); i.new_full([3], 2)
        x.new_empty([0]); torch.arange(5); torch.arange(1, 7, 2); torch.arange(0, 1, 0.25)
        torch.arange(x.size(1), dtype=x.dtype, device=x.device); torch.linspace(0, 1, 5)
        torch.eye(3); torch.eye(2, 3, dtype=torch.long); torch.scalar_tensor(2); x + torch.tensor(2)
        x.to(torch.float64); x.to(torch.int32); i.to(x); x.to(x.device); x.to(dtype=i.dtype)
        x.to('cpu', torch.half); i.type_as(x); x.type_as(mask); i.float(); x.double(); x.half()
        x.long(); x.int(); x.short(); x.char(); p.byte(); x.to(torch.bool); x * x.size(0)
        x / x.shape[-1]; x + x.numel(); x * x.dim(); x * len(x); x.view(x.size(0) // 2, -1)
        x.view(x.size(0) * x.size(1)); x[:, : x.size(1) - 2]; i * (x.size(1) / 4); x + x.ndim
        torch.tensor([True]); torch.tensor([[2]]); v.half() * torch.tensor([1.5])
    """,
    "products": """
        x.mm(w); x.matmul(v); c @ w; torch.bmm(c, c.mT); x.mv(v); v.dot(v); v.outer(v); i @ i.t()
        torch.addmm(v, x, w); torch.addmm(y, x, w, beta=0.5, alpha=2); odd.addmm(x, w, beta=0)
        torch.baddbmm(v, c.mT, c); torch.addmv(v, w, v); F.linear(x, w); F.linear(c, w, v)
        torch.einsum('bij,jk->bik', c, w); torch.einsum('ij->j', [x])
    """,
    "activations": """
        F.relu(x); F.relu6(x * 9); F.hardtanh(x); F.hardtanh(x, -0.5, 0.25); F.hardsigmoid(x * 4)
        F.hardswish(x * 4); F.silu(x); F.mish(x); F.softplus(x * 20); F.softplus(x, 2.0, 1.0)
        F.elu(x); F.elu(x, alpha=0.5); F.selu(x); F.celu(x, 2.0); F.leaky_relu(x); F.glu(x)
        F.leaky_relu(x, 0.2); F.threshold(x, 0.5, 2.0); F.logsigmoid(x * 50); F.gelu(x)
        F.gelu(x, approximate='tanh'); F.prelu(x, v); F.prelu(image, v[:1]); F.hardshrink(x)
        F.softshrink(x, 0.25); F.softsign(x); F.tanhshrink(x); F.relu(x + 1, inplace=True)
        x.softmax(1); F.softmax(c * 99, dim=-2); torch.softmax(i, 0, torch.float32)
        x.log_softmax(0); F.log_softmax(x, 1); F.dropout(x, 0.5, training=False)
        F.sigmoid(x); F.tanh(x); F.prelu(x.sum(), v[:1]); F.threshold(i, -0.5, 2.0)
    """,
    "layers": """
        F.layer_norm(x, [6]); F.layer_norm(c, [4, 6], x, y, 0.01); F.layer_norm(x, (6,), bias=v)
        F.rms_norm(x, [6], v); F.batch_norm(x, v, p[0], y[0], y[1]); F.group_norm(image, 2)
        F.group_norm(c, 4, x[:, 0], y[:, 0], 0.1); F.conv2d(image, filters)
        F.conv2d(image, filters, v, stride=2, padding=1); F.conv2d(image[0], filters, dilation=2)
        F.conv2d(image, filters[:, :2], groups=2, padding=(0, 2)); F.conv1d(c, filters[..., 0], v)
        torch.max_pool2d(image, 2); torch.max_pool2d(image, 3, 2, 1); F.avg_pool2d(image, 2)
        F.avg_pool2d(image, [3, 2], 1, 1); F.adaptive_avg_pool2d(image, [1, 1])
        F.adaptive_avg_pool2d(image, [3, 7]); F.scaled_dot_product_attention(c, c * 0.5, c + 1)
        F.scaled_dot_product_attention(c, c, c, is_causal=True, scale=0.25)
        F.scaled_dot_product_attention(c, c, c, mask[:, :4]); F.normalize(x); F.embedding(k, w)
        F.scaled_dot_product_attention(c, c, c, x[:, :4]); F.max_pool2d(image, 2)
        torch.lstm_cell(x, [y, u], w.repeat(4, 1), w.t().repeat(4, 1), v.repeat(4), v.repeat(4))
        torch.gru_cell(x, y, w.repeat(3, 1), w.t().repeat(3, 1), v.repeat(3), v.repeat(3))
    """,
}
# PyTorch prints these without their meaning, or with every overload's body.
ONLY_IN_SOURCE = """
    x.data; x[[0, 2]]; x[k[0]]; torch.norm(x); torch.norm(x, 1, 1); x.norm(2, [1], True)
    (x > 0) ** True
"""
