#!/usr/bin/env python3
"""Write values.f32, and those values as f32.gguf, f16.gguf and q8_0.gguf, with the gguf package.

Run it with the Python that scripts/reference-python names.
"""

from pathlib import Path

import gguf
import numpy as np

HERE = Path(__file__).parent


def matrix() -> np.ndarray:
    """Return 12 rows of 64 values, with blocks on which quantizers may differ."""
    random = np.random.default_rng(1)
    rows = random.normal(size=(12, 64)) * 10.0 ** np.arange(-8, 4)[:, None]
    blocks = rows.reshape(-1, 32)
    blocks[1] = 0
    blocks[3] = np.arange(32) - 15.5  # halves, at a scale of 1
    blocks[3, :3] = -127, np.nextafter(np.float32(0.5), np.float32(0)), -0.0
    blocks[5] = 1 + np.arange(32) / 2048  # ties of f16
    blocks[7] = np.arange(32) * 2.0**-25  # and of its subnormals
    blocks[9, :2] = 65519.996, -65504
    return rows.astype("<f4")


def write(values: np.ndarray, name: str) -> None:
    writer = gguf.GGUFWriter(HERE / f"{name}.gguf", "toy")
    writer.add_name("né")
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if name == "f32" else f"MOSTLY_{name.upper()}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(70000)
    writer.add_layer_norm_eps(1e-5)
    writer.add_bool("yes", True)
    writer.add_bool("no", False)
    writer.add_array("words", ["a", "", "猫"])
    writer.add_array("numbers", [1, -2])
    flat = values.flatten()
    for tensor, data, kind in [
        ("vector", flat[:5], "f32"),
        ("matrix", values, name),
        ("ragged", flat[-96:].reshape(2, 48), "f16" if name == "q8_0" else name),
        ("block", flat[-32:].reshape(1, 32), name),
    ]:
        dtype = gguf.GGMLQuantizationType[kind.upper()]
        writer.add_tensor(tensor, gguf.quantize(data, dtype), raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    (HERE / "values.f32").write_bytes(matrix().tobytes())
    for type_name in "f32", "f16", "q8_0":
        write(matrix(), type_name)
