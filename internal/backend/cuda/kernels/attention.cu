// Attention in float32, for any sizes and masks. A warp takes a query or a key. Its lanes first each
// weigh one of the others, and then each sum some columns.
#include "attention.cuh"

// findSights is the only kernel that knows of causal masks and segments. A segment is an attention of its own, as on the CPU.
KERNEL findSights(Attention a, const int* segments, int causal) {
  i64 i = threadNumber();
  if (i >= (i64)a.batch * a.queries) return;
  Place at(i, 1, a.queries);
  int start = 0, end = a.keys, queries = a.queries;
  u64 key = a.dropout.key;
  if (segments) {
    const int* numbers = segments + (i64)at.batch * a.keys;
    for (start = at.row; start > 0 && numbers[start - 1] == numbers[at.row];) start--;
    for (end = at.row + 1; end < a.keys && numbers[end] == numbers[at.row];) end++;
    queries = end - start;
    if (start > 0) key = mix64(mix64(key) ^ start);
  }
  u64 stream = mix64(mix64(key) + a.dropout.firstRow + at.batch);
  int hi = causal ? max(at.row + 1 + a.keys - a.queries, 0) : end;
  for (int head = 0; head < a.heads; head++) {
    unsigned place = ((unsigned)head * queries + at.row - start) * (end - start) - start;
    a.sights[a.index(at.batch, head, at.row)] = {start, hi, (unsigned)stream + place, (unsigned)(stream >> 32)};
  }
}

KERNEL findDots(Attention a, Gradients g) {
  i64 i = threadNumber() / WARP;
  if (i >= a.index(a.batch, 0, 0)) return;
  Place at(i, a.heads, a.queries);
  const float *dOut = g.dOut.row(at.batch, at.head, at.row), *out = a.out.row(at.batch, at.head, at.row);
  float sum = 0;
  for (int d = threadIdx.x % WARP; d < a.valueDepth; d += WARP) sum += dOut[d] * out[d];
  sum = overLanes(sum, Plus());
  if (threadIdx.x % WARP == 0) g.dots[i] = sum;
}

DEVICE float dot(const float* x, const float* y, int n) {
  float sum = 0;
  for (int d = 0; d < n; d++) sum = fmaf(x[d], y[d], sum);
  return sum;
}

// score rounds alike wherever it is used, or backward would find large scores far from their saved shift.
DEVICE float score(const Attention& a, int batch, int head, int query, int key) {
  float s = __fmul_rn(dot(a.q.row(batch, head, query), a.k.row(batch, head / a.group, key), a.depth), a.scale);
  return a.mask.data ? __fadd_rn(s, a.mask.row(batch, head, query)[key]) : s;
}

DEVICE void clearRow(float* row, int n) {
  for (int d = threadIdx.x % WARP; d < n; d += WARP) row[d] = 0;
}

// addRows sets sum = sum·keep + Σ weight·row, over the lanes that take part. Lane j has the weight of row j.
DEVICE void addRows(float* sum, int n, float keep, float weight, bool takesPart, const float* rows, i64 stride) {
  unsigned lanes = __ballot_sync(ALL_LANES, takesPart);
  for (int first = 0; first < n && lanes; first += WARP) {
    int d = first + threadIdx.x % WARP;
    float total = 0;
    for (unsigned left = lanes; left; left &= left - 1) {
      int j = __ffs(left) - 1;
      float w = __shfl_sync(ALL_LANES, weight, j);
      if (d < n) total += w * rows[j * stride + d];
    }
    if (d < n) sum[d] = sum[d] * keep + total;
  }
}

KERNEL attend(Attention a) {
  i64 i = threadNumber() / WARP;
  if (i >= a.index(a.batch, 0, 0)) return;
  Place at(i, a.heads, a.queries);
  Sight sight = a.sights[i];
  float *out = a.out.row(at.batch, at.head, at.row), largest = -infinity(), shift = 0, sum = 0;
  clearRow(out, a.valueDepth);
  for (int first = sight.lo; first < sight.hi; first += WARP) {
    int key = first + threadIdx.x % WARP;
    float s = key < sight.hi ? score(a, at.batch, at.head, at.row, key) : -infinity(), before = largest;
    largest = fmaxf(largest, overLanes(s, Greater()));
    shift = largest == -infinity() ? 0 : largest;
    float keep = expf(before - shift), weight = expf(s - shift);
    sum = sum * keep + overLanes(weight, Plus());
    addRows(out, a.valueDepth, keep, weight * a.kept(sight, key), key < sight.hi, a.v.row(at.batch, at.head / a.group, first), a.v.rowStride);
  }
  float inverse = sum == 0 ? 0 : 1 / sum;
  for (int d = threadIdx.x % WARP; d < a.valueDepth; d += WARP) out[d] *= inverse;
  if (a.stats && threadIdx.x % WARP == 0) a.stats[i] = {shift, inverse};
}

// A Pair is a query's weight for a key, after dropout, and the gradient of their product.
struct Pair {
  bool seen;
  float weight = 0, dProduct = 0;
  __device__ Pair(const Attention& a, const Gradients& g, int batch, int head, int query, int key) {
    i64 i = a.index(batch, head, query);
    seen = query < a.queries && a.sights[i].sees(key);
    if (!seen) return;
    float p = expf(score(a, batch, head, query, key) - a.stats[i].shift) * a.stats[i].inverse, kept = a.kept(a.sights[i], key);
    float dWeight = dot(g.dOut.row(batch, head, query), a.v.row(batch, head / a.group, key), a.valueDepth) * kept;
    weight = p * kept, dProduct = p * a.scale * (dWeight - g.dots[i]);
  }
};

KERNEL attendGradQueries(Attention a, Gradients g) {
  i64 i = threadNumber() / WARP;
  if (i >= a.index(a.batch, 0, 0)) return;
  Place at(i, a.heads, a.queries);
  float* dQ = g.dQ.row(at.batch, at.head, at.row);
  clearRow(dQ, a.depth);
  for (int first = a.sights[i].lo; first < a.sights[i].hi; first += WARP) {
    Pair pair(a, g, at.batch, at.head, at.row, first + threadIdx.x % WARP);
    addRows(dQ, a.depth, 1, pair.dProduct, pair.seen, a.k.row(at.batch, at.head / a.group, first), a.k.rowStride);
  }
}

KERNEL attendGradKeys(Attention a, Gradients g) {
  i64 i = threadNumber() / WARP;
  if (i >= (i64)a.batch * (a.heads / a.group) * a.keys) return;
  Place at(i, a.heads / a.group, a.keys);
  float *dK = g.dK.row(at.batch, at.head, at.row), *dV = g.dV.row(at.batch, at.head, at.row);
  clearRow(dK, a.depth);
  clearRow(dV, a.valueDepth);
  for (int head = at.head * a.group; head < (at.head + 1) * a.group; head++)
    for (int first = 0; first < a.queries; first += WARP) {
      Pair pair(a, g, at.batch, head, first + threadIdx.x % WARP, at.row);
      addRows(dK, a.depth, 1, pair.dProduct, pair.seen, a.q.row(at.batch, head, first), a.q.rowStride);
      addRows(dV, a.valueDepth, 1, pair.weight, pair.seen, g.dOut.row(at.batch, head, first), g.dOut.rowStride);
    }
}
