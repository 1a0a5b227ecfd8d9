"""Write small models with their own tokenizers, and what transformers makes of a text. Run it in this folder.

chat/ is a Llama with a tokenizer.json that adds BOS, a template, and two end tokens in its generation settings.
added/ is a GPT-2 with vocab.json, merges.txt and added_tokens.json, a prefix space and BOS.
"""

import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import ByteLevelBPETokenizer, processors
from transformers import (
    AutoTokenizer,
    GenerationConfig,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    PreTrainedTokenizerFast,
)

CORPUS = ["the cat sat on the mat, and then the rat sat on the cat"] * 4
PROMPT = "the<|turn|>cat sat"
TEXT = "then the cat sat on a hat"


def learn(special: list[str]) -> Any:
    bpe = ByteLevelBPETokenizer()
    bpe.train_from_iterator(CORPUS, vocab_size=270, special_tokens=special, show_progress=False)
    return bpe


def randomized(model: Any) -> Any:
    torch.manual_seed(0)
    for p in model.parameters():
        torch.nn.init.normal_(p, std=0.7)
    return model.eval()


def greedy(model: Any, ids: list[int]) -> list[int]:
    return list(model.generate(torch.tensor([ids]), do_sample=False, max_new_tokens=8)[0, len(ids):].tolist())


def make_chat() -> dict[str, Any]:
    bpe = learn(["<|begin|>", "<|end_of_text|>", "<|turn|>", "<|pad|>"])
    bpe.post_processor = processors.TemplateProcessing(single="<|begin|> $A", special_tokens=[("<|begin|>", 0)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer,
                                        bos_token="<|begin|>", eos_token="<|end_of_text|>", pad_token="<|pad|>")
    tokenizer.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|turn|>{% endfor %}"
    tokenizer.save_pretrained("chat")
    Path("chat/tokenizer.json").write_text(json.dumps(json.loads(Path("chat/tokenizer.json").read_text())))
    model = randomized(LlamaForCausalLM(LlamaConfig(
        vocab_size=272, hidden_size=12, intermediate_size=8, num_hidden_layers=1,
        num_attention_heads=6, num_key_value_heads=2,
        max_position_embeddings=32, tie_word_embeddings=False, bos_token_id=0, eos_token_id=1)))
    ids = tokenizer(PROMPT).input_ids
    unstopped = greedy(model, ids)
    model.generation_config = GenerationConfig(bos_token_id=0, eos_token_id=[1, unstopped[4]], pad_token_id=3,
                                               do_sample=True, temperature=3.0, top_k=5, top_p=0.9)
    stopped = greedy(model, ids)
    model.bfloat16().save_pretrained("chat")
    assert greedy(model.float(), ids) == stopped
    return {"prompt_ids": ids, "greedy": stopped, "ends": model.generation_config.eos_token_id}


def make_added() -> dict[str, Any]:
    Path("added").mkdir(exist_ok=True)
    learn(["<|endoftext|>"]).save_model("added")
    Path("added/added_tokens.json").write_text('{"<|turn|>": 270}\n')
    Path("added/tokenizer_config.json").write_text(
        '{"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": true, "add_bos_token": true}\n')
    model = randomized(GPT2LMHeadModel(GPT2Config(
        vocab_size=271, n_embd=4, n_layer=1, n_head=1, n_positions=32, bos_token_id=0, eos_token_id=0)))
    model.save_pretrained("added")
    Path("added/generation_config.json").unlink()
    tokenizer = AutoTokenizer.from_pretrained("added")
    ids, document = tokenizer(PROMPT).input_ids, torch.tensor([tokenizer(TEXT).input_ids])
    return {"prompt_ids": ids, "greedy": greedy(model, ids), "ends": [0],
            "loss": model(document, labels=document).loss.item(), "tokens": document.numel() - 1}


expected = {"prompt": PROMPT, "text": TEXT, "chat": make_chat(), "added": make_added()}
Path("carried.json").write_text(json.dumps(expected) + "\n")
