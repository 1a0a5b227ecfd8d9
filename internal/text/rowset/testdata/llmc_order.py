"""Prints three epochs of llm.c's batch order for two ranks, with NumPy's MT19937."""

import numpy as np

SHARDS = [3, 1, 4]


def permute(values: list[int], random: np.random.RandomState) -> list[int]:
    for i in range(len(values) - 1, 0, -1):
        j = int.from_bytes(random.bytes(4), "little") % (i + 1)
        values[i], values[j] = values[j], values[i]
    return values


for rank in range(2):
    generator, shards, order = np.random.RandomState(42 + rank), list(range(len(SHARDS))), []
    for _ in range(3):
        for shard in permute(shards, generator):
            order += [10 * shard + batch for batch in permute(list(range(SHARDS[shard])), generator)]
    print("{" + ", ".join(map(str, order)) + "},")
