"""Write two LoRA adapters with PEFT, for the models "plain" and "chat" beside this script, and their logits.

Run it in the folder above, from which the adapters name their bases.
"""

import json
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM

IDS = [[3, 1, 4, 1, 5]]
ADAPTERS = {
    # GPT-2's attn.c_proj is square, which would hide a transpose. Only its second block has an adapter.
    "plain": dict(r=2, lora_alpha=7, target_modules=["attn.c_proj", "c_fc"], layers_to_transform=[1],
                  layers_pattern="h",
                  fan_in_fan_out=True),
    "chat": dict(r=3, lora_alpha=5, target_modules="all-linear", use_rslora=True, lora_dropout=0.1),
}

torch.manual_seed(0)
logits = {}
for base, settings in ADAPTERS.items():
    model = AutoModelForCausalLM.from_pretrained(f"testdata/{base}", dtype=torch.float32)
    adapted = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **settings)).eval()
    folder = Path(f"testdata/{base}-adapter")
    adapted.save_pretrained(folder)
    (folder / "README.md").unlink()
    assert json.loads((folder / "adapter_config.json").read_text())["base_model_name_or_path"] == f"testdata/{base}"
    logits[base] = adapted(torch.tensor(IDS)).logits.detach()
    with adapted.disable_adapter():
        assert (adapted(torch.tensor(IDS)).logits - logits[base]).abs().max() > 0.01
save_file(logits, "testdata/adapted.safetensors")
