"""Writes the fixtures of package gru into this folder. It needs torch, safetensors, onnx and keras."""

import importlib
import os
from pathlib import Path

import torch
from safetensors.torch import save_file

HERE = Path(__file__).parent
STEPS, BATCH, INPUTS, WIDTH = 5, 4, 3, 9

Tensors = dict[str, torch.Tensor]


def pytorch() -> Tensors:
    """Two layers in both directions on ragged rows, with every gradient of a weighted sum of the results."""
    gru = torch.nn.GRU(INPUTS, WIDTH, num_layers=2, bidirectional=True)
    x = torch.randn(STEPS, BATCH, INPUTS, requires_grad=True)
    state = torch.randn(4, BATCH, WIDTH, requires_grad=True)
    lengths = torch.tensor([2, 5, 1, 4], dtype=torch.int32)
    packed, final = gru(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False), state)
    outputs = torch.nn.utils.rnn.pad_packed_sequence(packed)[0]
    d_outputs, d_final = torch.randn_like(outputs), torch.randn_like(final)
    ((outputs * d_outputs).sum() + (final * d_final).sum()).backward()
    save_file(gru.state_dict(), HERE / "torch_gru.safetensors")
    sources = {"x": x, "state": state, **{f"gru.{name}": p for name, p in gru.named_parameters()}}
    return {
        "x": x, "state": state, "lengths": lengths, "outputs": outputs, "final": final,
        "d_outputs": d_outputs, "d_final": d_final,
        **{f"grad.{name}": t.grad for name, t in sources.items() if t.grad is not None},
    }


def keras(x: torch.Tensor, after: bool) -> Tensors:
    os.environ["KERAS_BACKEND"] = "torch"
    layer = importlib.import_module("keras").layers.GRU(WIDTH, reset_after=after, return_sequences=True)
    layer.build((BATCH, STEPS, INPUTS))
    weights = {w.name: torch.randn(*w.shape) / 2 for w in layer.weights}
    layer.set_weights([w.numpy() for w in weights.values()])
    return {**weights, "outputs": layer(x.transpose(0, 1)).transpose(0, 1)}


def onnx(x: torch.Tensor, after: bool) -> Tensors:
    shapes = {"W": (1, 3 * WIDTH, INPUTS), "R": (1, 3 * WIDTH, WIDTH), "B": (1, 6 * WIDTH)}
    weights = {name: torch.randn(shape) / 2 for name, shape in shapes.items()}
    node = importlib.import_module("onnx.helper").make_node(
        "GRU", ["X", *weights], ["Y"], hidden_size=WIDTH, linear_before_reset=int(after))
    feeds = {name: t.numpy() for name, t in {"X": x, **weights}.items()}
    outputs = importlib.import_module("onnx.reference").ReferenceEvaluator(node).run(None, feeds)[0]
    return {**weights, "outputs": torch.from_numpy(outputs)[:, 0]}


def main() -> None:
    torch.manual_seed(1)
    cases = pytorch()
    for library, run in (("Keras", keras), ("ONNX", onnx)):
        for after, placement in enumerate(("before", "after")):
            made = run(cases["x"].detach(), bool(after))
            cases |= {f"{library}.{placement}.{name}": t for name, t in made.items()}
    save_file({name: t.detach().contiguous() for name, t in cases.items()}, HERE / "cases.safetensors")


if __name__ == "__main__":
    main()
