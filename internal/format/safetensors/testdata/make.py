"""Write mixed.safetensors with the reference library. Run it in this folder."""

import torch
from safetensors.torch import save_file

values = torch.tensor([[1.0, -2.5, 0.1], [65504.0, 1e-6, 0.0]])
types = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64,
         "i32": torch.int32, "i64": torch.int64, "mask": torch.bool}
tensors = {name: values.to(dtype, copy=True) for name, dtype in types.items()}
tensors |= {"scalar": torch.tensor(7.0), "empty": torch.zeros(0, 4)}
save_file(tensors, "mixed.safetensors", metadata={"format": "pt"})
