"""Writes operations.safetensors: PyTorch's values and gradients for the table in parity_test.go.

Run it with the Python that scripts/reference-python names. A case is called "operation/variant", and the Go
table has a line for each operation. Inputs are float32, and PyTorch computes on them in float64.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

INF, NAN = float("inf"), float("nan")
tensors: dict[str, Tensor] = {}
plain_cases: dict[str, tuple[Callable[..., Tensor], tuple[Tensor, ...]]] = {}


def case(name: str, function: Callable[..., Tensor], **variants: Any) -> None:
    """Records a function on each variant's input, or tuple of inputs."""
    for variant, given in variants.items():
        inputs = given if isinstance(given, tuple) else (given,)
        if variant == "plain":
            plain_cases[name] = function, inputs
        leaves = [x.double().requires_grad_() if x.is_floating_point() else x.long() for x in inputs]
        out = function(*leaves)
        if out.requires_grad:
            # The same weights as weightedSum in Go. None is 1, so even a loss gets another gradient.
            weights = 0.5625 + torch.arange(out.numel()) * 7 % 11 / 8
            (out * weights.reshape(out.shape)).sum().backward()
        key = f"{name}/{variant}/"
        tensors[key + "out"] = out.detach() if out.is_floating_point() else out.int()
        for i, (x, leaf) in enumerate(zip(inputs, leaves, strict=True)):
            tensors[f"{key}in{i}"] = x
            if leaf.grad is not None:
                tensors[f"{key}grad{i}"] = leaf.grad


def r(*shape: int) -> Tensor:
    return torch.randn(shape)


def positive(*shape: int) -> Tensor:
    return torch.rand(shape) + 0.5


def ids(count: int, *shape: int) -> Tensor:
    return torch.randint(count, shape, dtype=torch.int32)


def t(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def ints(*values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, **options: Any) -> Tensor:
    if mask is not None:
        mask = mask.detach() if mask.is_floating_point() else mask.bool()
    return F.scaled_dot_product_attention(q, k, v, mask, **options)


def plain_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """The formula itself, for heads of size 1. PyTorch's fused kernel saves a log-sum-exp, which a huge mask rounds."""
    return (q @ k.mT + mask.detach()).softmax(-1) @ v


def last_positions(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    queries, keys = q.shape[2], k.shape[2]
    return attention(q, k, v, torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries))


def grouped_attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, **options: Any) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return attention(q, k, v, mask, enable_gqa=True, **options).transpose(1, 2)


def rotate(x: Tensor, positions: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    angles = (positions[..., None] * 0.5 ** torch.arange(half, dtype=torch.float64)).unsqueeze(-2)
    turned = torch.complex(x[..., :half], x[..., half:]) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1)


def self_attention(x: Tensor, mask: Tensor | None = None, **options: Any) -> Tensor:
    q, k, v = (part.unflatten(2, (2, -1)).transpose(1, 2) for part in x.chunk(3, 2))
    return attention(q, k, v, mask, **options).transpose(1, 2).flatten(2)


def entropy(x: Tensor, y: Tensor, **options: Any) -> Tensor:
    return F.cross_entropy(x.flatten(0, -2), y.flatten(), **options)


def each_loss(x: Tensor, y: Tensor, weight: Tensor | None = None, **options: Any) -> Tensor:
    """Takes the classes on the last axis, and classes or probabilities as targets."""
    soft = y.is_floating_point()
    weight = None if weight is None else weight.detach()
    out = F.cross_entropy(x.flatten(0, -2), y.flatten(0, -2) if soft else y.flatten(), weight, **options)
    return out.reshape(x.shape[:-1]) if options.get("reduction") == "none" else out


def biased_causal(x: Tensor, bias: Tensor) -> Tensor:
    q, k, v = (part.unflatten(2, (2, -1)).transpose(1, 2) for part in x.chunk(3, 2))
    later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
    return F.scaled_dot_product_attention(q, k, v, bias.masked_fill(later, -INF)).transpose(1, 2).flatten(2)


def biased_groups(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, bias, enable_gqa=True).transpose(1, 2)


def relative_positions(q: Tensor, k: Tensor, v: Tensor, table: Tensor, buckets: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, F.embedding(buckets, table).permute(2, 0, 1), scale=1)


torch.manual_seed(0)
HUGE = t([1e4, -1e4, 0, 1e4], [-1e4, -1e4, -1e4, 3])
FLAT = t([2, 2, 2, 2], [0, 0, 0, 0], [1e4, 1e4, 1e4, 1e4])
TIES = t([1, 3, 3, 0], [-2, -2, 5, -2])
HIDDEN = t([0, -INF, 0, 0], [-INF, -INF, -INF, -INF], [0.5, 0, -INF, -1])  # the second query sees nothing

ANY = dict(plain=r(2, 9), empty=r(0, 3), huge=HUGE)
POSITIVE = dict(plain=positive(2, 9), scalar=positive(), huge=t(1e4, 1e-4))
ROWS = dict(plain=r(2, 3, 4), ones=r(1, 1, 1), empty=r(0, 2, 4), huge=HUGE, flat=FLAT)
PAIRS = dict(
    plain=(r(2, 3), positive(2, 3)),
    rows=(r(2, 9), positive(9)),
    columns=(r(2, 9), positive(2, 1)),
    both=(r(2, 1, 3), positive(2, 1)),
    scalar=(r(), positive(9)),
    empty=(r(0, 3), positive(1, 3)),
)
INTS = (ints([1, -2, 3], [40000, 5, 6]), ints(3, -2, 1))
COMPARED = dict(floats=(t([1, 2, NAN], [INF, 0, 3]), t(1, 1, 3)), ints=INTS)

case("Add", torch.add, **PAIRS, ints=INTS)
case("Sub", torch.sub, **PAIRS, ints=INTS)
case("Mul", torch.mul, **PAIRS, ints=INTS)
case("Div", torch.div, **PAIRS)
case("Maximum", torch.maximum, **PAIRS, ties=(t(1, 2, NAN, 0), t(1, 3, 0, NAN)), ints=INTS)
case("Minimum", torch.minimum, **PAIRS, ties=(t(1, 2, NAN, 0), t(1, 3, 0, NAN)), ints=INTS)
case("OneValueTwice", lambda x: (x + x) * (x * x) - x / x + (x - x), plain=positive(2, 3))
case("Neg", torch.neg, **ANY, ints=INTS[0])
case("Scale", lambda x: x * 2.5, **ANY)
case("Constant", lambda x: x + 3, **ANY, ints=INTS[0])
case("Detach", lambda x: x * x.detach(), plain=r(3))
case("Convert", lambda x: x.int(), plain=t(-1.75, 0.5, 2.25))
case("Exp", torch.exp, plain=r(2, 9), empty=r(0), small=t(-1e4, -INF))
case("Log", torch.log, **POSITIVE, edges=t(0, -1))
case("Sqrt", torch.sqrt, **POSITIVE, edges=t(0, -1))
case("Abs", torch.abs, **ANY)
case("Sin", torch.sin, **ANY)
case("Cos", torch.cos, **ANY)
case("Square", lambda x: x**2, **ANY)
case("Cube", lambda x: x**3, **ANY)
case("PowZero", lambda x: x**0, **ANY)
case("Rsqrt", torch.rsqrt, **POSITIVE)
case("Clamp", lambda x: x.clamp(-0.5, 1), **ANY)
case("ReLU", F.relu, **ANY)
case("GELU", lambda x: F.gelu(x, approximate="tanh"), **ANY)
case("GELUErf", F.gelu, **ANY)
case("SiLU", F.silu, **ANY)
case("Sigmoid", torch.sigmoid, **ANY)
case("Tanh", torch.tanh, **ANY)
case("Softplus", F.softplus, **ANY)
case("Equal", torch.eq, **COMPARED)
case("NotEqual", torch.ne, **COMPARED)
case("Less", torch.lt, **COMPARED)
case("LessEqual", torch.le, **COMPARED)
case("Greater", torch.gt, **COMPARED)
case("GreaterEqual", torch.ge, **COMPARED)
case("Where", lambda x, c, y: x.where(c != 0, y), plain=(r(2, 3), ids(2, 2, 3), r()), wide=(r(3), ids(2, 4, 1), r(3)))
case("Sum", torch.sum, **ANY, scalar=r(), ints=INTS[0])
case("SumOuter", lambda x: x.sum((0, -1)), **ROWS)
case("Mean", torch.mean, **ANY)
case("MeanAxis", lambda x: x.mean(1), **ROWS)
case("Variance", lambda x: x.var(-1), plain=r(2, 5), huge=HUGE, flat=FLAT, offset=t([1e4, 1e4 + 1, 1e4 + 2]))
case("VarianceBiased", lambda x: x.var(correction=0), plain=r(2, 5), one=r(1))
case("LogSumExp", lambda x: x.logsumexp(-1), **ROWS, nothing=r(2, 0), masked=HIDDEN[::2])
case("CumSum", lambda x: x.cumsum(1), **ROWS, ints=INTS[0])
case("Max", lambda x: x.amax(1), **ROWS, ties=TIES, nan=t([1, NAN], [2, 3]), ints=INTS[0])
case("Min", lambda x: x.amin(), plain=r(2, 3), ties=TIES, huge=HUGE)
case("ArgMax", lambda x: x.argmax(1), **ROWS, ties=TIES, nan=t([1, NAN], [2, 3]), ints=INTS[0])
case("ArgMin", torch.argmin, plain=r(2, 3), ties=TIES)
case("TopK", lambda x: x.topk(2, 1).values, plain=r(2, 5, 3), empty=r(0, 4), ints=INTS[0])
case("TopKPositions", lambda x: x.topk(2).indices, plain=r(2, 5), nan=t([1, NAN, 2]))
case("Softmax", lambda x: x.softmax(-1), **ROWS, masked=HIDDEN[::2], nothing=r(2, 0))
case("SoftmaxFirst", lambda x: x.softmax(0), **ROWS)
case("LogSoftmax", lambda x: x.log_softmax(1), **ROWS, nothing=r(2, 0))
case("Reshape", lambda x: x.reshape(2, -1, 2), plain=r(3, 4), split=r(2, 6), empty=r(0, 4))
case("Permute", lambda x: x.permute(2, 0, 1), plain=r(2, 3, 4), ones=r(1, 3, 1), empty=r(2, 0, 3))
case("Transpose", lambda x: x.transpose(0, -1), **ROWS, tiles=r(9, 10))
case("Slice", lambda x: x[:, 1:3], plain=r(2, 4, 5), narrow=r(2, 4), empty=r(0, 3), ints=INTS[0])
case("Select", lambda x: x[:, -1], **ROWS)
case("Squeeze", lambda x: x.squeeze(1).unsqueeze(-1), plain=r(2, 1, 3))
case("Expand", lambda x: x.expand(2, 3, 2, 4), inner=r(3, 1, 4), apart=r(3, 1, 1), scalar=r())
case("Concat", lambda x, y: torch.cat([x, y, x], 1), plain=(r(2, 3), r(2, 1)), empty=(r(2, 0), r(2, 2)))
case("Stack", lambda x, y: torch.stack([x, y], -1), plain=(r(2, 3), r(2, 3)), scalars=(r(), r()))
case("Split", lambda x: torch.cat(x.split([1, 0, 3], -1)[::-1], -1), plain=r(2, 4))
case("Pad", lambda x: F.pad(x, (1, 2), value=7), **ANY, ints=INTS[0])
case("Gather", lambda x, i: x.gather(1, i), plain=(r(3, 4, 2), ids(4, 2, 6, 2)), empty=(r(2, 3), ids(3, 2, 0)))
case("ScatterAdd", lambda x, i, v: x.scatter_add(0, i, v), plain=(r(3, 4), ids(3, 5, 2), r(5, 2)))
case("Embedding", F.embedding, plain=(ids(3, 2, 4), r(4, 5)), one=(ids(3), r(3, 1)), empty=(ids(3, 0), r(3, 2)))
case("MatMul", torch.matmul, plain=(r(3, 4), r(4, 2)), dot=(r(3), r(3)), left=(r(3), r(2, 3, 2)), right=(r(2, 3), r(3)))
case("MatMul", torch.matmul, batch=(r(2, 1, 2, 3), r(3, 3, 2)), shared=(r(2, 2, 3), r(3, 1)), ones=(r(1, 1), r(1, 1)))
case("MatMul", torch.matmul, shallow=(r(2, 0), r(0, 3)), empty=(r(0, 2, 3), r(1, 3, 2)), narrow=(r(2, 3), r(3, 0)))
case("MatMulItself", lambda x: x @ x, plain=r(3, 3), batch=r(5, 2, 2))
case("Linear", F.linear, plain=(r(2, 3, 4), r(5, 4), r(5)), unbiased=(r(4), r(1, 4)), empty=(r(0, 4), r(2, 4), r(2)))
case("Linear", F.linear, shallow=(r(2, 0), r(3, 0), r(3)), narrow=(r(2, 3), r(0, 3), r(0)))
case("LayerNorm", lambda x: F.layer_norm(x, x.shape[-1:]), **ROWS, nothing=r(2, 0))
case("LayerNormAffine", lambda x, g, b: F.layer_norm(x, g.shape, g, b), plain=(r(3, 9), r(9), r(9)))
case("LayerNormAffine", lambda x, g, b: F.layer_norm(x, g.shape, g, b), empty=(r(0, 2), r(2), r(2)))
case("LayerNormItself", lambda x: F.layer_norm(x, x.shape, x, x), plain=r(5))
case("RMSNorm", lambda x, g=None: F.rms_norm(x, x.shape[-1:], g, 1e-5), **ROWS, gain=(r(3, 9), r(9)))
case("Attention", attention, plain=(r(2, 2, 3, 4), r(2, 2, 5, 4), r(2, 2, 5, 2)), ones=(r(1, 1, 1, 1),) * 3)
case("Attention", attention, masked=(r(1, 2, 3, 2), r(1, 2, 4, 2), r(1, 2, 4, 2), HIDDEN), empty=(r(0, 1, 2, 2),) * 3)
case("Attention", attention, padded=(r(2, 1, 2, 2),) * 3 + (ints([[[1, 0]]], [[[0, 0]]]),))
case("Attention", attention, queries=(r(1, 1, 2, 2),) * 3 + (t([0], [-INF]),))
case("Attention", attention, huge=(HUGE[None, None], FLAT[None, None], r(1, 1, 3, 2)))
case("Attention", attention, keyless=(r(1, 1, 2, 2), r(1, 1, 0, 2), r(1, 1, 0, 2)))
case("Attention", attention, queryless=(r(1, 1, 0, 2), r(1, 1, 2, 2), r(1, 1, 2, 2)))
case("AttentionCausal", last_positions, plain=(r(1, 2, 3, 2),) * 3, late=(r(1, 1, 2, 3), r(1, 1, 5, 3), r(1, 1, 5, 3)))
case("AttentionItself", lambda x: attention(x, x, x, scale=0.3), plain=r(2, 2, 3, 4))
case("SelfAttention", self_attention, plain=r(2, 3, 12), masked=(r(1, 3, 6), HIDDEN[:, :3]))
case("SelfAttentionCausal", lambda x: self_attention(x, is_causal=True), plain=r(2, 4, 12), one=r(1, 1, 6))
case("CrossEntropy", entropy, plain=(r(2, 3, 5), ids(5, 2, 3)), ignored=(r(3, 4), ints(1, -100, 3)))
case("CrossEntropy", entropy, huge=(HUGE, ints(1, 3)), flat=(FLAT, ints(0, 1, 2)), one=(r(1, 1), ints(0)))
case("CrossEntropy", entropy, masked=(HIDDEN[::2], ints(0, 3)))
case("Smoothed", lambda x, y: entropy(x, y, ignore_index=0, label_smoothing=0.1), plain=(r(4, 5), ints(1, 0, 4, 2)))
case("Head", lambda x, w, y: entropy(x @ w.T, y), few=(r(3, 4), r(5, 4), ints(0, -100, 4)))
case("Head", lambda x, w, y: entropy(x @ w.T, y), many=(r(2, 3, 2), r(5, 2), ids(5, 2, 3)))
case("HeadItself", lambda x, y: entropy(x @ x.T, y), few=(r(3, 4), ids(3, 3)), many=(r(4, 2), ids(4, 4)))
case("MeanSquaredError", F.mse_loss, plain=(r(2, 3), r(2, 3)), huge=(HUGE, r(2, 4)))
case("BinaryCrossEntropyWithLogits", F.binary_cross_entropy_with_logits,
     plain=(r(5), torch.rand(5)), huge=(HUGE, TIES.sigmoid()))

# Scores and means so large that adding anything small to them rounds it away.
ZEROS, COUNT = torch.zeros(1, 1, 4, 1), t(1, 2, 3, 4).reshape(1, 1, 4, 1)
for label, hidden in dict(billion=-1e9, least=torch.finfo(torch.float32).min).items():
    rows = t([hidden] * 4, [0, hidden, 0, hidden], [hidden] * 4, [0] * 4)
    for queries in (1, 4):
        masked = ZEROS[:, :, :queries], ZEROS, COUNT, rows[:queries]
        case("Attention", plain_attention, **{f"{label}{queries}": masked})
    case("Softmax", lambda x: x.softmax(-1), **{label: rows})
    case("LogSoftmax", lambda x: x.log_softmax(1), **{label: rows[::2]})
    case("CrossEntropy", entropy, **{label: (rows, ints(1, 2, 0, 3))})
OFFSET = 2.0**22 + ids(9, 3, 37) / 2
case("Smoothed", lambda x, y: entropy(x, y, ignore_index=0, label_smoothing=0.1), offset=(OFFSET, ints(1, 5, 2)))
case("LogSumExp", lambda x: x.logsumexp(-1), offset=OFFSET)
case("Variance", lambda x: x.var(-1), rounded=OFFSET)
case("LayerNorm", lambda x: F.layer_norm(x - 2.0**22, x.shape[-1:]), offset=OFFSET)

# A NaN or an infinity must come through wherever it does in PyTorch, be it beside a zero or in a comparison.
PICK = t([0, 1], [0, 1])
for label, value in dict(nan=NAN, inf=INF).items():
    SPOILED = t([value, 1], [1, 1])
    case("MatMul", torch.matmul, **{f"zero_{label}": (PICK, SPOILED), f"{label}_zero": (SPOILED.T, PICK.T)})
    case("Linear", F.linear, **{f"zero_{label}": (PICK, SPOILED)})
for name in ("Maximum Clamp ReLU GELU SiLU Sigmoid Tanh Exp Log Max Min LogSumExp Softmax LogSoftmax LayerNorm RMSNorm"
             " Attention CrossEntropy Smoothed").split():
    function, inputs = plain_cases[name]
    for i, x in enumerate(inputs):
        if x.is_floating_point():
            for label, value in dict(nan=NAN, inf=INF, minf=-INF).items():
                spoiled = x.clone()
                spoiled.view(-1)[-1] = value
                case(name, function, **{f"{label}{i}": (*inputs[:i], spoiled, *inputs[i + 1 :])})

case("SwiGLU", lambda x, y: F.silu(x) * y, plain=(3 * r(3, 13), r(3, 13)), empty=(r(0, 2),) * 2,
     nan=(t(NAN, 1), t(1, NAN)))
case("SwiGLUItself", lambda x: F.silu(x) * x, plain=r(2, 5))
case("Rotate", rotate, plain=(r(2, 3, 2, 22), ids(9000, 3)), rows=(r(2, 3, 1, 4), ids(9, 2, 3)),
     empty=(r(2, 0, 1, 2), ids(1, 0)))
case("GroupedAttention", grouped_attention, plain=(r(2, 3, 6, 4), r(2, 5, 2, 4), r(2, 5, 2, 4)))
case("GroupedAttention", grouped_attention, masked=(r(1, 3, 2, 2), r(1, 4, 1, 2), r(1, 4, 1, 2), HIDDEN))
case("GroupedCausal", lambda *x: grouped_attention(*x, is_causal=True),
     plain=(r(1, 4, 6, 2), r(1, 4, 3, 2), r(1, 4, 3, 2)))
case("LinearLoRA", lambda x, w, a, b, bias=None: F.linear(x, w + 1.5 * b @ a, bias),
     plain=(r(2, 3, 5), r(5, 5), r(2, 5), r(5, 2), r(5)), unbiased=(r(4), r(3, 4), r(1, 4), r(3, 1)))

EDGES = t(0, -0.0, 1, -1, 2.5, -2.5, INF, -INF, NAN)
ANGLES = t(1e-30, 355, -52516.434, 2**20, 2**20 + 1, -3e6, 1e10, 2e19, -3.4e38)
case("Sin", torch.sin, edges=EDGES, far=ANGLES)
case("Cos", torch.cos, edges=EDGES, far=ANGLES)
case("Clamp", lambda x: x.clamp(-0.5, 1), edges=EDGES)
case("ClampCrossed", lambda x: x.clamp(2, -2), edges=EDGES)
for exponent in (0, 1, -1, 2, -2, 3, 0.5, -0.5, 1.5, -1.5, 0.3, 19, -20):
    case(f"Pow{exponent}", partial(torch.pow, exponent=exponent), edges=torch.cat([EDGES, r(4)]))

SHORT = t([0, 0, 0], [1e-4, 0, -2e-4], [3, 0, 4])
case("Normalize", lambda x: F.normalize(x, dim=1), **ROWS, short=SHORT, nothing=r(2, 0))
case("Normalize", lambda x: F.normalize(x, dim=1), edges=t([1, NAN], [INF, 1], [1, 2]))
case("NormalizeEpsilon", lambda x: F.normalize(x, dim=-1, eps=0.01), short=SHORT, long=r(2, 37))
case("SliceStep", lambda x: x[:, 1::3], plain=r(2, 8, 3), last=r(2, 9), one=r(3, 2), none=r(2, 1))
case("SliceStep", lambda x: x[:, 1::3], empty=r(0, 5), ints=INTS[0])
case("SliceStepTwice", lambda x: x[..., ::2][1:4:2] * x[..., 1::2][:2], plain=r(5, 18))

HARD, SOFT = (r(2, 3, 5), ints([1, -100, 4], [0, 1, 2])), (r(2, 3, 5), r(2, 3, 5).softmax(-1))
WEIGHTS = t(0.5, 2, 0, 1, 3)
TARGETS = dict(hard=HARD, soft=SOFT, hard_weighted=(*HARD, WEIGHTS), soft_weighted=(*SOFT, WEIGHTS))
ODD_TARGETS = dict(
    huge=(HUGE, ints(1, 3), positive(4)),
    masked=(HIDDEN[::2], ints(0, 3), positive(4)),
    unnormalized=(r(2, 9), positive(2, 9)),
)
case("Losses", each_loss, **TARGETS, **ODD_TARGETS)
case("LossesEach", partial(each_loss, reduction="none"), **TARGETS, **ODD_TARGETS, empty=(r(0, 3), ids(3, 0)))
case("LossesSmoothed", partial(each_loss, label_smoothing=0.2), **TARGETS)
case("LossesEachSmoothed", partial(each_loss, label_smoothing=0.2, reduction="none"), **TARGETS)
case("LossesOver7", lambda *x: each_loss(*x, reduction="sum") / 7, **TARGETS)
case("LossesIgnoring1", partial(each_loss, label_smoothing=0.2, ignore_index=1),
     plain=(r(4, 5), ints(3, 1, 4, 2), WEIGHTS))
case("HeadLosses", lambda x, w, *rest: each_loss(x @ w.T, *rest, label_smoothing=0.2, reduction="none"),
     hard=(r(2, 3, 2), r(5, 2), HARD[1], WEIGHTS), soft=(r(2, 3, 2), r(5, 2), SOFT[1]))

QKV = r(2, 2, 3, 2), r(2, 2, 4, 2), r(2, 2, 4, 1)
BIASES = dict(full=r(2, 2, 3, 4), heads=r(2, 3, 4), rows=r(2, 1, 3, 4), keys=r(2, 1, 4), queries=r(3, 1), hidden=HIDDEN)
case("AttentionBias", F.scaled_dot_product_attention, **{label: (*QKV, bias) for label, bias in BIASES.items()})
case("AttentionBias", F.scaled_dot_product_attention, one=(r(2, 2, 1, 2), *QKV[1:], r(2, 1, 4)))
case("SelfAttentionBias", biased_causal, plain=(r(2, 4, 12), r(2, 4, 4)))
case("GroupedBias", biased_groups, plain=(r(2, 3, 4, 2), r(2, 4, 2, 2), r(2, 4, 2, 2), r(4, 3, 4)))
case("RelativePositions", relative_positions, plain=(*QKV, r(5, 2), ids(5, 3, 4)))

RANGES = [(0, 5, 1), (7, -2, -3), (2, 2, 1), (0, 1, 0.1), (1, 1.3, 0.1), (-1, 1e-9, 0.25), (0, 0.9, 0.3)]
for i, limits in enumerate(RANGES):
    tensors[f"arange{i}/limits"] = torch.tensor(limits, dtype=torch.float64)
    tensors[f"arange{i}/values"] = torch.arange(*limits, dtype=torch.float64)

path = Path(__file__).parent / "operations.safetensors"
save_file({name: x.contiguous().clone() for name, x in tensors.items()}, path)
