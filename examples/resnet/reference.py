"""The model of model.go in PyTorch. It writes what the Go test compares with, computed in float64.

    reference.py           a narrow model with random weights, to testdata/
    reference.py FOLDER    timm/resnet18.a1_in1k, for `go test -run PyTorch . -reference FOLDER`
"""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3, 1), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride != 1:
            self.downsample.extend([conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x)).relu_()
        return self.bn2(self.conv2(y)).add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(3, width, 7, 2), nn.BatchNorm2d(width)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(n * width // stride, n * width, stride), Block(n * width, n * width, 1))
            for n, stride in ((1, 1), (2, 2), (4, 2), (8, 2))
        )
        self.fc = nn.Linear(8 * width, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))


def main() -> None:
    from safetensors.torch import load_file, save_file

    torch.manual_seed(0)
    if len(sys.argv) > 1:
        from huggingface_hub import hf_hub_download

        folder, model, images = Path(sys.argv[1]), ResNet(64, 1000), torch.randn(4, 3, 64, 80)
        (folder / "model.safetensors").symlink_to(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    else:
        folder, model, images = Path(__file__).parent / "testdata", ResNet(2, 5), torch.randn(3, 3, 35, 41)
        for _ in range(3):  # so that the running statistics are not the initial ones
            model(torch.randn(images.shape))
        save_file(model.state_dict(), folder / "model.safetensors")
    model.load_state_dict(load_file(folder / "model.safetensors"))
    model.double()
    labels = torch.randint(model.fc.out_features, images.shape[:1])
    results = {"images": images, "predicted": model.eval()(images.double())}
    results["logits"] = model.train()(images.double())
    F.cross_entropy(results["logits"], labels).backward()
    results |= {f"grad/{name}": p.grad for name, p in model.named_parameters()}
    results |= {f"after/{name}": buffer for name, buffer in model.named_buffers()}
    results = {name: x.detach().float() for name, x in results.items()}
    save_file(results | {"labels": labels}, folder / "results.safetensors")


if __name__ == "__main__":
    main()
