#include "common.cuh"

// Heads is a view of [batch, head, row, column].
struct Heads {
  float* data;
  i64 batchStride, headStride, rowStride;
  __device__ float* row(int batch, int head, int i) const { return data + batch * batchStride + head * headStride + i * rowStride; }
};

// A Sight is what a query sees: the keys from lo up to hi. Neither falls from one query to the next.
// Key j is dropped or kept by counter+j and key.
struct __align__(16) Sight {
  int lo, hi;
  unsigned counter, key;
  __device__ bool sees(int j) const { return j >= lo && j < hi; }
};

// Stats make a query's weights: exp(score − shift)·inverse. The flash kernels take their powers of 2.
struct Stats { float shift, inverse; };

struct Attention {
  Heads q, k, v, out, mask;
  Stats* stats;   // [batch, heads, queries], optional
  Sight* sights;  // the same
  Dropout dropout;
  int batch, heads, group, queries, keys, depth, valueDepth;
  float scale;
  __device__ i64 index(int b, int head, int query) const { return ((i64)b * heads + head) * queries + query; }
  __device__ float kept(const Sight& s, int j) const { return dropout.scale == 1 ? 1 : dropFactor(dropout, s.counter + j, s.key); }
};

struct Gradients {
  Heads dOut, dQ, dK, dV;
  float* dots;  // Σ dOut·Out for each query
};

// Place takes apart a number that counts rows of heads of a batch.
struct Place {
  int batch, head, row;
  __device__ Place(i64 i, int heads, int rows) {
    i64 all = quotient(i, rows);
    row = i - all * rows, batch = quotient(all, heads), head = all - (i64)batch * heads;
  }
};
