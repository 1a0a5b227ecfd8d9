// Flash attention on tensor cores, with bfloat16 operands and float32 sums.
//
// A block of four warps owns a tile of rows, 16 for each warp, and walks over tiles of the other side in shared memory.
// In the fragments of mma.m16n8k16, lane l holds rows l/4 and l/4+8, at columns 2·(l%4) and the next of every eight.
// The gradient of Q has a kernel of its own, which repeats two products but needs no atomics.
#include "attention.cuh"

constexpr int TILE = 64, THREADS = 128;
constexpr float LOG2E = 1.44269504089f;

// Narrowed holds copies in bfloat16, as [batch, head, row, D], padded with zeros to whole tiles and to D columns.
struct Narrowed {
  const bf16 *q, *k, *v, *dOut;
};

DEVICE int tilesOf(int rows) { return (rows + TILE - 1) / TILE; }

// narrowHeads makes one of them. It writes n pairs, in rows of that many.
KERNEL narrowHeads(unsigned* y, Heads x, i64 n, int pairs, int heads, int rows, int cols) {
  each(n, [&](i64 i) {
    i64 row = quotient(i, pairs);
    Place at(row, heads, tilesOf(rows) * TILE);
    auto value = [&](int j) { return at.row < rows && j < cols ? x.row(at.batch, at.head, at.row)[j] : 0.0f; };
    int col = 2 * (i - row * pairs);
    return pack(value(col), value(col + 1));
  }, [&](i64 i, unsigned both) { y[i] = both; });
}

template <int D>
DEVICE const bf16* rowsAt(const bf16* all, int batch, int heads, int head, int rows, int first) {
  return all + (((i64)batch * heads + head) * tilesOf(rows) * TILE + first) * D;
}

DEVICE int laneRow() { return threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4; }
DEVICE int laneColumn() { return threadIdx.x % 4 * 2; }

DEVICE float power2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// awaitTiles makes every tile that was fetched visible. All threads have then finished what came before, too.
DEVICE void awaitTiles() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// Owned is a warp's 16 rows, as left operands.
template <int D>
struct Owned {
  unsigned parts[D / 16][4];
  __device__ Owned(const bf16* tile) {
    const unsigned* first = (const unsigned*)(tile + laneRow() * D + laneColumn());
#pragma unroll
    for (int k = 0; k < D / 16; k++)
#pragma unroll
      for (int i = 0; i < 4; i++) parts[k][i] = first[(i % 2 * 8 * D + k * 16 + i / 2 * 8) / 2];
  }
};

// Tile is in shared memory. Its padding puts the rows of one ldmatrix in different banks.
template <int D>
struct __align__(16) Tile {
  bf16 rows[TILE][D + 8];

  __device__ unsigned address(int row, int col) const { return __cvta_generic_to_shared(&rows[row][col]); }

  __device__ void fetch(const bf16* from) {
#pragma unroll
    for (int i = 0; i < TILE * D / 8 / THREADS; i++) {
      int at = (i * THREADS + threadIdx.x) * 8;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address(at / D, at % D)), "l"(__cvta_generic_to_global(from + at)) : "memory");
    }
  }

  // dots sets c to the products of the owned rows with 8·N rows from first on.
  template <int N>
  __device__ void dots(float (&c)[N][4], const Owned<D>& owned, int first) const {
    int lane = threadIdx.x % WARP;
#pragma unroll
    for (int n = 0; n < N; n++) c[n][0] = c[n][1] = c[n][2] = c[n][3] = 0;
#pragma unroll
    for (int k = 0; k < D / 16; k++)
#pragma unroll
      for (int n = 0; n < N; n += 2) {
        unsigned b[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                     : "r"(address(first + n * 8 + lane % 8 + lane / 16 * 8, k * 16 + lane / 8 % 2 * 8)) : "memory");
        mma(c[n], owned.parts[k], b[0], b[1]);
        mma(c[n + 1], owned.parts[k], b[2], b[3]);
      }
  }

  // addWeighted adds to c the sums of 8·N rows from first on, under weights that dots laid out.
  template <int N>
  __device__ void addWeighted(float (&c)[D / 8][4], const float (&w)[N][4], int first) const {
    int lane = threadIdx.x % WARP;
#pragma unroll
    for (int k = 0; k < N; k += 2) {
      unsigned a[4] = {pack(w[k][0], w[k][1]), pack(w[k][2], w[k][3]), pack(w[k + 1][0], w[k + 1][1]), pack(w[k + 1][2], w[k + 1][3])};
#pragma unroll
      for (int n = 0; n < D / 8; n += 2) {
        unsigned b[4];
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])
                     : "r"(address(first + k * 8 + lane % 16, n * 8 + lane / 16 * 8)) : "memory");
        mma(c[n], a, b[0], b[1]);
        mma(c[n + 1], a, b[2], b[3]);
      }
    }
  }
};

// EACH_VALUE visits a lane's values in N fragments. Value i lies in its row i/2, and in the column that COLUMN gives.
#define EACH_VALUE(n, i, N) _Pragma("unroll") for (int n = 0; n < N; n++) _Pragma("unroll") for (int i = 0; i < 4; i++)
#define COLUMN(n, i) (n * 8 + laneColumn() + i % 2)

template <int N>
DEVICE void storeRows(const Heads& to, const Place& at, int first, int rows, int cols, const float (&c)[N][4], float upper, float lower) {
  float* rowsOf[2] = {to.row(at.batch, at.head, first + laneRow()), to.row(at.batch, at.head, first + laneRow() + 8)};
  EACH_VALUE(n, i, N)
    if (first + laneRow() + i / 2 * 8 < rows && COLUMN(n, i) < cols) rowsOf[i / 2][COLUMN(n, i)] = c[n][i] * (i < 2 ? upper : lower);
}

// Reach is the keys that a tile of queries sees. All of its queries see those from commonLo up to commonHi.
struct Reach {
  int lo, hi, commonLo, commonHi;
  __device__ Reach(const Attention& a, int batch, int head, int first) {
    Sight top = a.sights[a.index(batch, head, first)], bottom = a.sights[a.index(batch, head, min(first + TILE, a.queries) - 1)];
    lo = top.lo / TILE * TILE, hi = bottom.hi, commonLo = bottom.lo, commonHi = top.hi;
  }
  __device__ bool coversTile(int key) const { return key >= commonLo && key + TILE <= commonHi; }
};

// Queries is the tile that a block owns. The last tiles come first, as under a causal mask they are the longest.
struct Queries {
  Place at;
  int first;
  i64 index[2];  // of a lane's two rows; those past the end repeat the last
  Sight sights[2];
  __device__ Queries(const Attention& a) : at(blockIdx.x, a.heads, tilesOf(a.queries)) {
    first = (tilesOf(a.queries) - 1 - at.row) * TILE;
#pragma unroll
    for (int r = 0; r < 2; r++) {
      index[r] = a.index(at.batch, at.head, min(first + laneRow() + 8 * r, a.queries - 1));
      sights[r] = a.sights[index[r]];
    }
  }
};

template <int D>
DEVICE void flash(const Attention& a, const Narrowed& x) {
  __shared__ Tile<D> keys, values;
  Queries own(a);
  Reach reach(a, own.at.batch, own.at.head, own.first);
  Owned<D> q(rowsAt<D>(x.q, own.at.batch, a.heads, own.at.head, a.queries, own.first));
  i64 shared = rowsAt<D>(x.k, own.at.batch, a.heads / a.group, own.at.head / a.group, a.keys, 0) - x.k;
  float out[D / 8][4] = {}, largest[2] = {-infinity(), -infinity()}, shift[2] = {}, sum[2] = {}, scale = a.scale * LOG2E;

  if (reach.lo < reach.hi) keys.fetch(x.k + shared + (i64)reach.lo * D);
  for (int key = reach.lo; key < reach.hi; key += TILE) {
    awaitTiles();
    values.fetch(x.v + shared + (i64)key * D);
    float s[TILE / 8][4], top[2] = {largest[0], largest[1]}, keep[2];
    keys.dots(s, q, 0);
    EACH_VALUE(n, i, TILE / 8) s[n][i] = __fmul_rn(s[n][i], scale);
    if (!reach.coversTile(key))
      EACH_VALUE(n, i, TILE / 8) if (!own.sights[i / 2].sees(key + COLUMN(n, i))) s[n][i] = -infinity();
    EACH_VALUE(n, i, TILE / 8) top[i / 2] = fmaxf(top[i / 2], s[n][i]);
#pragma unroll
    for (int r = 0; r < 2; r++) {
      top[r] = overLanes<4>(top[r], Greater());
      shift[r] = top[r] == -infinity() ? 0 : top[r];
      keep[r] = power2(largest[r] - shift[r]);
      largest[r] = top[r], sum[r] *= keep[r];
    }
    EACH_VALUE(n, i, TILE / 8) sum[i / 2] += s[n][i] = power2(s[n][i] - shift[i / 2]);
    if (a.dropout.scale != 1) EACH_VALUE(n, i, TILE / 8) s[n][i] *= a.kept(own.sights[i / 2], key + COLUMN(n, i));
    EACH_VALUE(n, i, D / 8) out[n][i] *= keep[i / 2];

    awaitTiles();
    if (key + TILE < reach.hi) keys.fetch(x.k + shared + (i64)(key + TILE) * D);
    values.addWeighted(out, s, 0);
  }

#pragma unroll
  for (int r = 0; r < 2; r++) {
    sum[r] = overLanes<4>(sum[r], Plus());
    sum[r] = sum[r] == 0 ? 0 : 1 / sum[r];
    if (a.stats && laneColumn() == 0 && own.first + laneRow() + 8 * r < a.queries) a.stats[own.index[r]] = {shift[r], sum[r]};
  }
  storeRows(a.out, own.at, own.first, a.queries, a.valueDepth, out, sum[0], sum[1]);
}

DEVICE float weightOf(float product, float scale, const Stats& s) { return power2(__fmul_rn(product, scale) - s.shift) * s.inverse; }

template <int D>
DEVICE void flashGradQueries(const Attention& a, const Narrowed& x, const Gradients& g) {
  __shared__ Tile<D> keys, values;
  Queries own(a);
  Reach reach(a, own.at.batch, own.at.head, own.first);
  Owned<D> q(rowsAt<D>(x.q, own.at.batch, a.heads, own.at.head, a.queries, own.first));
  Owned<D> dOut(rowsAt<D>(x.dOut, own.at.batch, a.heads, own.at.head, a.queries, own.first));
  i64 shared = rowsAt<D>(x.k, own.at.batch, a.heads / a.group, own.at.head / a.group, a.keys, 0) - x.k;
  Stats stats[2] = {a.stats[own.index[0]], a.stats[own.index[1]]};
  float dQ[D / 8][4] = {}, dots[2] = {g.dots[own.index[0]], g.dots[own.index[1]]}, scale = a.scale * LOG2E;

  if (reach.lo < reach.hi) values.fetch(x.v + shared + (i64)reach.lo * D);
  for (int key = reach.lo; key < reach.hi; key += TILE) {
    awaitTiles();
    keys.fetch(x.k + shared + (i64)key * D);
    float s[TILE / 8][4], dWeights[TILE / 8][4];
    values.dots(dWeights, dOut, 0);
    if (a.dropout.scale != 1) EACH_VALUE(n, i, TILE / 8) dWeights[n][i] *= a.kept(own.sights[i / 2], key + COLUMN(n, i));

    awaitTiles();
    if (key + TILE < reach.hi) values.fetch(x.v + shared + (i64)(key + TILE) * D);
    keys.dots(s, q, 0);
    EACH_VALUE(n, i, TILE / 8) s[n][i] = weightOf(s[n][i], scale, stats[i / 2]) * (dWeights[n][i] - dots[i / 2]);
    if (!reach.coversTile(key))
      EACH_VALUE(n, i, TILE / 8) if (!own.sights[i / 2].sees(key + COLUMN(n, i))) s[n][i] = 0;
    keys.addWeighted(dQ, s, 0);
  }
  storeRows(g.dQ, own.at, own.first, a.queries, a.depth, dQ, a.scale, a.scale);
}

// flashGradKeys owns a tile of keys, and sums over the heads that share them. It takes half a tile of queries at a time, to save registers.
template <int D>
DEVICE void flashGradKeys(const Attention& a, const Narrowed& x, const Gradients& g) {
  constexpr int N = TILE / 16;
  __shared__ Tile<D> queries, dOuts;
  __shared__ Sight sights[TILE];
  __shared__ Stats stats[TILE];
  __shared__ float dots[TILE];
  Place at(blockIdx.x, a.heads / a.group, tilesOf(a.keys));
  int firstKey = at.row * TILE, key = firstKey + laneRow();
  Owned<D> k(rowsAt<D>(x.k, at.batch, a.heads / a.group, at.head, a.keys, firstKey));
  Owned<D> v(rowsAt<D>(x.v, at.batch, a.heads / a.group, at.head, a.keys, firstKey));
  float dK[D / 8][4] = {}, dV[D / 8][4] = {}, scale = a.scale * LOG2E;

  for (int head = at.head * a.group; head < (at.head + 1) * a.group; head++)
    for (int first = 0; first < a.queries; first += TILE) {
      Reach reach(a, at.batch, head, first);
      if (firstKey < reach.lo || firstKey >= reach.hi) continue;
      __syncthreads();
      queries.fetch(rowsAt<D>(x.q, at.batch, a.heads, head, a.queries, first));
      dOuts.fetch(rowsAt<D>(x.dOut, at.batch, a.heads, head, a.queries, first));
      if (threadIdx.x < TILE) {
        i64 i = a.index(at.batch, head, min(first + (int)threadIdx.x, a.queries - 1));
        Sight sight = a.sights[i];
        if (first + threadIdx.x >= a.queries) sight.hi = 0;
        sights[threadIdx.x] = sight, stats[threadIdx.x] = a.stats[i], dots[threadIdx.x] = g.dots[i];
      }
      awaitTiles();
      bool whole = reach.coversTile(firstKey) && first + TILE <= a.queries;
#pragma unroll 1
      for (int half = 0; half < TILE; half += 8 * N) {
        float w[N][4], dScores[N][4];
        queries.dots(w, k, half);
        dOuts.dots(dScores, v, half);
        EACH_VALUE(n, i, N) w[n][i] = weightOf(w[n][i], scale, stats[half + COLUMN(n, i)]);
        if (!whole) EACH_VALUE(n, i, N) if (!sights[half + COLUMN(n, i)].sees(key + i / 2 * 8)) w[n][i] = 0;
        if (a.dropout.scale == 1) {
          EACH_VALUE(n, i, N) dScores[n][i] = w[n][i] * (dScores[n][i] - dots[half + COLUMN(n, i)]);
        } else {
          EACH_VALUE(n, i, N) {
            float kept = a.kept(sights[half + COLUMN(n, i)], key + i / 2 * 8);
            dScores[n][i] = w[n][i] * (dScores[n][i] * kept - dots[half + COLUMN(n, i)]);
            w[n][i] *= kept;
          }
        }
        dOuts.addWeighted(dV, w, half);
        queries.addWeighted(dK, dScores, half);
      }
    }
  storeRows(g.dK, at, firstKey, a.keys, a.depth, dK, a.scale, a.scale);
  storeRows(g.dV, at, firstKey, a.keys, a.valueDepth, dV, 1, 1);
}

#define FLASH(D)                                                                                                                \
  KERNEL __launch_bounds__(THREADS) flash##D(Attention a, Narrowed x) { flash<D>(a, x); }                                       \
  KERNEL __launch_bounds__(THREADS) flashGradQueries##D(Attention a, Narrowed x, Gradients g) { flashGradQueries<D>(a, x, g); } \
  KERNEL __launch_bounds__(THREADS) flashGradKeys##D(Attention a, Narrowed x, Gradients g) { flashGradKeys<D>(a, x, g); }
FLASH(32) FLASH(64) FLASH(128)
