"""Writes vision.safetensors: PyTorch's values and gradients for the table in vision_test.go.

Run it with the Python that scripts/reference-python names. Inputs are float32, and PyTorch computes on them in float64.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from torch import randn as r

tensors: dict[str, Tensor] = {}


def case(name: str, function: Callable[..., Tensor], *inputs: Tensor) -> None:
    leaves = [x.double().requires_grad_() for x in inputs]
    out = function(*leaves)
    out.backward((0.5625 + torch.arange(out.numel()) * 7 % 11 / 8).reshape(out.shape))  # as weightedSum in Go
    tensors[f"{name}/out"] = out.detach()
    for i, leaf in enumerate(leaves):
        tensors.update({f"{name}/in{i}": inputs[i], f"{name}/grad{i}": leaf.grad})


def batch_norm(x: Tensor, gain: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    return F.batch_norm(x, None, None, gain, bias, training=True, eps=1e-3)


def spoiled(value: float, *shape: int) -> Tensor:
    x = r(shape)
    x.view(-1)[shape[-1] - 1] = value
    return x


torch.manual_seed(0)
NAN, INF = float("nan"), float("inf")
case("Conv1d/plain", F.conv1d, r(2, 3, 7), r(2, 3, 3), r(2))
case("Conv1dOptions/plain", partial(F.conv1d, stride=2, padding=3, dilation=2, groups=2), r(2, 4, 9), r(6, 2, 4), r(6))
case("Conv2d/plain", F.conv2d, r(2, 3, 4, 5), r(2, 3, 2, 3), r(2))
case("Conv2d/pointwise", F.conv2d, r(2, 3, 2, 2), r(4, 3, 1, 1))
case("Conv2d/empty", F.conv2d, r(0, 3, 2, 2), r(4, 3, 1, 1), r(4))
same = partial(F.conv2d, padding=1)
case("Conv2dSame/plain", same, r(3, 2, 4, 5), r(3, 2, 3, 3))
case("Conv2dSame/pixel", same, r(2, 2, 1, 1), r(3, 2, 3, 3))
case("Conv2dSame/nan", same, spoiled(NAN, 1, 1, 4, 5), r(2, 1, 3, 3))
case("Conv2dOptions/plain", partial(F.conv2d, stride=(2, 3), padding=(3, 1), dilation=(2, 1), groups=2),
     r(2, 4, 5, 7), r(4, 2, 3, 2), r(4))
case("Depthwise/plain", partial(F.conv2d, stride=2, padding=1, groups=3), r(2, 3, 5, 6), r(6, 1, 3, 3), r(6))

overlapping = partial(F.max_pool2d, kernel_size=3, stride=2, padding=1)
case("MaxPool/plain", partial(F.max_pool2d, kernel_size=(2, 3)), r(2, 2, 5, 7))
case("MaxPoolOverlapping/plain", overlapping, r(2, 2, 5, 6))
case("MaxPoolOverlapping/ties", overlapping, torch.randint(2, (1, 2, 5, 6)) * r(1, 2, 5, 6).sign().neg().clamp(max=0))
for label, value in dict(nan=NAN, negative_nan=-NAN, inf=INF).items():
    case(f"MaxPoolOverlapping/{label}", overlapping, spoiled(value, 1, 1, 3, 4))
case("MaxPoolOverlapping/minf", overlapping, torch.full((1, 1, 3, 4), -INF))
case("AvgPool/plain", partial(F.avg_pool2d, kernel_size=(2, 3)), r(2, 2, 5, 7))
case("AvgPoolOverlapping/plain", partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1), r(2, 2, 5, 6))
for length in range(1, 7):
    for name, pool in dict(MaxPoolCeil=F.max_pool1d, AvgPoolCeil=F.avg_pool1d).items():
        case(f"{name}/{length}", partial(pool, kernel_size=4, stride=3, padding=1, ceil_mode=True), r(1, 2, length))
for label, shape in dict(fewer=(2, 2, 7, 5), more=(1, 2, 2, 1), wide=(1, 1, 3, 21)).items():
    case(f"AdaptiveMaxPool/{label}", partial(F.adaptive_max_pool2d, output_size=(3, 2)), r(shape))
    case(f"AdaptiveAvgPool/{label}", partial(F.adaptive_avg_pool2d, output_size=(3, 2)), r(shape))
case("AdaptiveMaxPool1d/plain", partial(F.adaptive_max_pool1d, output_size=4), r(2, 2, 7))
case("AdaptiveAvgPool1d/plain", partial(F.adaptive_avg_pool1d, output_size=4), r(2, 2, 7))

case("BatchNorm/rows", batch_norm, r(5, 3), r(3), r(3))
case("BatchNorm/short", batch_norm, r(3, 2, 2), r(2))
case("BatchNorm/images", batch_norm, r(2, 3, 3, 4), r(3), r(3))
case("BatchNorm/volume", batch_norm, r(1, 2, 2, 2, 3))
case("BatchNorm/constant", batch_norm, torch.full((3, 1, 9), 0.7), r(1), r(1))
case("BatchNorm/offset", lambda x, *rest: batch_norm(x - 2.0**14, *rest),
     2.0**14 + torch.randint(9, (3, 2, 11)) / 2, r(2))
case("BatchNorm/nan", batch_norm, spoiled(NAN, 2, 2, 8), r(2), r(2))

save_file({name: x.contiguous().clone() for name, x in tensors.items()}, Path(__file__).parent / "vision.safetensors")
