"""Writes ids.json: texts with the ids that Python's tiktoken gives them. Run it in this folder."""

import itertools
import json
import random
from pathlib import Path

import tiktoken
from huggingface_hub import hf_hub_download
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str

TEXTS = {
    "empty": "",
    "prose": "It's late, and they've gone; we'll see. \"I'D RATHER,\" she said—'twas 3:45 p.m.\n\nChapter 12\n",
    "code": 'func main() {\n\tfor i := 0; i < 1_000; i++ {\n        fmt.Printf("%d\\n", x[i]>>2)  // ok\n\t}\n}\n\n\n',
    "cjk": "今天天气很好，我们去公园。東京タワーへ行きました。\u3000안녕하세요 １２３ Ⅷ ½",
    "scripts": "Größe naïve cafe\u0301 Привет, мир! مرحبا بالعالم ٣٤ नमस्ते दुनिया สวัสดี ÿĀ",
    "emoji": "ok 👍🏽 👨\u200d👩\u200d👧 🇫🇷 ❤\ufe0f!! \ufffd 𝒜𝟘",
    "spaces": " a  b   c\t\td \n e\r\nf\u00a0\u00a0g\u0085\u0085h\x1c\x1ci\u2028\u2028j\u200b\u200bk \ufeff \x0b\x0c  ",
    "apostrophes": "''s 's x'sx 'll're'' '\n'd 1's !'t ’s",
    "marker": "one<|endoftext|>two \n<|endoftext|><|endoftext|>\n<|endoftext| <|endoftext|>",
    "new letters": " \u1c89's \U0002ebf0's \U00010d40's \U00016d43's \U00013460't",
}
RUNS = ["a", "=", " ", "\n", "0", "ab", "-=", "語", "😀", " \t"]
BITS = [*"aeinst AZ09.,'!=-\n\t", "'s", "'ll", "  ", "the", "ing", "é", "語", "😀", "\u00a0", "٣", "\u0301"]


def encoding() -> tiktoken.Encoding:
    merges, vocab = (hf_hub_download("openai-community/gpt2", name) for name in ("merges.txt", "vocab.json"))
    ranks = data_gym_to_mergeable_bpe_ranks(merges, vocab)
    return tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks,
                             special_tokens={"<|endoftext|>": 50256})


def main() -> None:
    gpt2, chance = encoding(), random.Random(1)
    cases = [(name, text, 1) for name, text in TEXTS.items()]
    cases += [(f"random {i}", "".join(chance.choices(BITS, k=60)), 1) for i in range(20)]
    cases.append(("long word", "".join(chance.choices("etaoinshr", k=600)), 1))
    cases += [(f"run of {unit!r}", unit, 20_003) for unit in RUNS]
    lines = []
    for name, text, repeat in cases:
        ids = gpt2.encode(text * repeat, allowed_special="all")
        case: dict[str, object] = {"name": name, "text": text, "repeat": repeat}
        if repeat == 1:
            case["ids"] = ids
        else:  # too many to list
            case["count"] = len(ids)
            case["weighted_sum"] = sum(itertools.starmap(int.__mul__, enumerate(ids, 1)))
        if "<|endoftext|>" in text:
            case["literal"] = gpt2.encode_ordinary(text)
        lines.append(json.dumps(case, separators=(",", ":")))
    Path("ids.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
