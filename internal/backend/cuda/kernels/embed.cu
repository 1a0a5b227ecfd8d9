#include "common.cuh"

struct Lesser {
  __device__ i64 operator()(i64 a, i64 b) const { return min(a, b); }
};

// countIDs fills a tally, in one block.
WIDE_KERNEL(1024) countIDs(int* tally, const int* ids, i64 n, i64 limit, i64 ignore) {
  int count = 0, bad = 0;
  i64 firstBad = n;
  for (i64 i = threadIdx.x; i < n; i += blockDim.x) {
    if (ids[i] == ignore) continue;
    count++;
    if (ids[i] < 0 || ids[i] >= limit) bad++, firstBad = min(firstBad, i);
  }
  count = overBlock(count, Plus()), bad = overBlock(bad, Plus()), firstBad = overBlock(firstBad, Lesser());
  if (threadIdx.x == 0) tally[0] = count, tally[1] = bad, tally[2] = bad ? ids[firstBad] : 0;
}

// embed gives a bad id zeros.
KERNEL embed(float* y, const void* table, const int* ids, i64 n, i64 width, i64 limit, int narrow) {
  putEach(y, n, 0, [&](i64 i) {
    i64 row = quotient(i, width), id = ids[row], at = id * width + i - row * width;
    return id < 0 || id >= limit ? 0 : narrow ? widen(((const bf16*)table)[at]) : ((const float*)table)[at];
  });
}

constexpr int GRAD_COLUMNS = 8;  // for each lane

// In embedGrad a warp takes some columns of one token. The first token with an id adds up all that have it, in order.
KERNEL embedGrad(float* dTable, const float* dy, const int* ids, i64 tokens, i64 width, i64 limit) {
  i64 warp = threadNumber() / WARP, part = quotient(warp, tokens), token = warp - part * tokens;
  int lane = threadIdx.x % WARP, id = ids[token];
  i64 col = part * GRAD_COLUMNS * WARP + lane;
  if (col - lane >= width || id < 0 || id >= limit) return;
  auto alike = [&](i64 first, i64 end) { return __ballot_sync(ALL_LANES, first + lane < end && ids[first + lane] == id); };
  for (i64 first = 0; first < token; first += WARP)
    if (alike(first, token)) return;

  float sums[GRAD_COLUMNS], *row = dTable + id * width + col;
#pragma unroll
  for (int j = 0; j < GRAD_COLUMNS; j++) sums[j] = col + j * WARP < width ? row[j * WARP] : 0;
  for (i64 first = token; first < tokens; first += WARP)
    for (unsigned left = alike(first, tokens); left; left &= left - 1) {
      const float* from = dy + (first + __ffs(left) - 1) * width + col;
#pragma unroll
      for (int j = 0; j < GRAD_COLUMNS; j++)
        if (col + j * WARP < width) sums[j] += from[j * WARP];
    }
#pragma unroll
  for (int j = 0; j < GRAD_COLUMNS; j++)
    if (col + j * WARP < width) row[j * WARP] = sums[j];
}
