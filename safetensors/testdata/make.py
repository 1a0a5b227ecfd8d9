"""Write the files of this folder with the reference library. Run it here."""

import torch
from safetensors.torch import save_file

# Each type's values, and beside them what PyTorch makes of them in float64.
every_byte = torch.arange(256, dtype=torch.uint8)
floats = torch.tensor([[1.0, -2.5, 0.1], [65504.0, 1e-6, 0.0]], dtype=torch.float64)
tensors = {"F8_E4M3": every_byte.clone().view(torch.float8_e4m3fn), "F8_E5M2": every_byte.view(torch.float8_e5m2)}
for name, dtype in {"F16": torch.float16, "BF16": torch.bfloat16, "F32": torch.float32, "F64": torch.float64}.items():
    tensors[name] = floats.to(dtype, copy=True)
narrow = {"I8": torch.int8, "U8": torch.uint8, "I16": torch.int16, "U16": torch.uint16, "I32": torch.int32}
for name, dtype in narrow.items():
    tensors[name] = torch.tensor([torch.iinfo(dtype).min, 1, torch.iinfo(dtype).max], dtype=dtype)
tensors |= {
    "BOOL": torch.tensor([True, False]),
    "U32": torch.tensor([0, 2**31], dtype=torch.uint32),
    "I64": torch.tensor([-(2**63), -(2**31) - 1, 2**53 - 1]),
    "U64": torch.tensor([0, 2**31 - 1], dtype=torch.uint64),
    "I64.scalar": torch.tensor(-(2**31)),
    "F32.empty": torch.zeros(0, 4),
}
save_file({name: t.double().contiguous().clone() for name, t in tensors.items()}, "doubles.safetensors")
tensors |= {"C64": torch.tensor([1j]), "I64.huge": torch.tensor([2**63 - 1])}
save_file(tensors, "types.safetensors", metadata={"format": "pt"})

# What sets published files apart: a prefix, old names, integer buffers, and heads.
torch.manual_seed(0)
published = {
    "bert.embeddings.position_ids": torch.arange(4)[None],
    "bert.embeddings.weight": torch.randn(4, 2),
    "bert.norm.gamma": torch.randn(2),
    "bert.norm.beta": torch.randn(2),
    "bert.num_batches_tracked": torch.tensor(374400),
    "fc.weight": torch.randn(5, 2),
    "fc.bias": torch.randn(5),
}
save_file(published, "published.safetensors")
