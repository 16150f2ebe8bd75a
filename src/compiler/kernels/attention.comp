// A workgroup takes ROWS queries through both products, with their scores in shared memory between.
// Keys and then values stream past in chunks. Generated: load_q, load_k, load_v, weigh and store.
#define sums_t coopmat<float, gl_ScopeSubgroup, UNIT_M, UNIT_N, gl_MatrixUseAccumulator>
#define SUBGROUPS (INVOCATIONS / SUBGROUP_SIZE)
#define CHUNKS ((KEYS + CHUNK - 1u) / CHUNK)
#define UNITS_M (ROWS / UNIT_M)

const Tile queries = Tile(0u, ROWS, DEPTH, Q_TRANSPOSED != 0u);
const Tile keys = Tile(SCORE_PACKS, CHUNK, DEPTH, K_TRANSPOSED != 0u);
const Tile values = Tile(SCORE_PACKS, WIDTH, CHUNK, V_TRANSPOSED != 0u);
const Tile weights = Tile(0u, ROWS, (SCORE_STRIDE - PADDING) * PACK, false);

#define SLOTS(t) (t.rows * t.depth / PACK)
#define FETCH(packs, t, load, row, k) \
  UNROLLED(i, TURNS(SLOTS(t))) { const uvec3 at = place(t, SLOT(SLOTS(t)), row, k); packs[i] = load(batch, at.x, at.y); }
#define PUT(packs, t) UNROLLED(i, TURNS(SLOTS(t))) if (OWNS(SLOTS(t))) tile[place(t, SLOT(SLOTS(t)), 0u, 0u).z] = packs[i]

void collect(uint at) { UNROLLED(j, PACK) results[0][j] = uintBitsToFloat(tile[at + j / 4u][j % 4u]); }

void main() {
  if (!HAS_WORK) return;
  POISON_TILE();
  const uint tiles = (M + ROWS - 1u) / ROWS, batch = GROUP / tiles, row = GROUP % tiles * ROWS;
  pack_t next_q[TURNS(SLOTS(queries))], next_k[TURNS(SLOTS(keys))], next_v[TURNS(SLOTS(values))];
  FETCH(next_q, queries, load_q, row, 0u)
  FETCH(next_k, keys, load_k, 0u, 0u)
  PUT(next_q, queries);
  barrier();
  left_t q[UNITS_M][DEPTH / UNIT_K];
  UNROLLED(i, UNITS_M) UNROLLED(u, DEPTH / UNIT_K) LOAD_LEFT(q[i][u], queries, i * UNIT_M, u * UNIT_K);

  UNROLLED(chunk, CHUNKS) {
    PUT(next_k, keys);
    if (chunk + 1u < CHUNKS) {
      FETCH(next_k, keys, load_k, (chunk + 1u) * CHUNK, 0u)
    } else {
      FETCH(next_v, values, load_v, 0u, 0u)
    }
    barrier();
    for (uint key = gl_SubgroupID * UNIT_N; key < min(CHUNK, KEYS - chunk * CHUNK); key += SUBGROUPS * UNIT_N) {
      right_t k[DEPTH / UNIT_K];
      UNROLLED(u, DEPTH / UNIT_K) LOAD_RIGHT(k[u], keys, key, u * UNIT_K);
      UNROLLED(i, UNITS_M) {
        sums_t sums = sums_t(0);
        UNROLLED(u, DEPTH / UNIT_K) sums = coopMatMulAdd(q[i][u], k[u], sums);
        coopMatStore(sums, tile, i * UNIT_M * SCORE_STRIDE + (chunk * CHUNK + key) / 4u, SCORE_STRIDE, ROW_MAJOR);
      }
    }
    barrier();
  }

  PUT(next_v, values);
  [[dont_unroll]] for (uint pass = 0u; pass < ROWS * PARTS / INVOCATIONS; ++pass) {
    const uint line = (pass * INVOCATIONS + INVOCATION) / PARTS;
    weigh(batch, min(row + line, M - 1u), line * SCORE_STRIDE, INVOCATION % PARTS);
  }

  // A subgroup with no unit left repeats another's, which is cheaper than a branch around its sums.
  const uint units = UNITS_M * (WIDTH / UNIT_N), share = (units + SUBGROUPS - 1u) / SUBGROUPS;
  sums_t sums[share];
  UNROLLED(j, share) sums[j] = sums_t(0);
  UNROLLED(chunk, CHUNKS) {
    if (chunk > 0u) PUT(next_v, values);
    if (chunk + 1u < CHUNKS) FETCH(next_v, values, load_v, 0u, (chunk + 1u) * CHUNK)
    barrier();
    UNROLLED(j, share) UNROLLED(u, min(CHUNK, KEYS - chunk * CHUNK) / UNIT_K) {
      const uint unit = (j * SUBGROUPS + gl_SubgroupID) % units;
      left_t p;
      right_t v;
      LOAD_LEFT(p, weights, unit % UNITS_M * UNIT_M, chunk * CHUNK + u * UNIT_K);
      LOAD_RIGHT(v, values, unit / UNITS_M * UNIT_N, u * UNIT_K);
      sums[j] = coopMatMulAdd(p, v, sums[j]);
    }
    barrier();
  }

  UNROLLED(j, share) {
    const uint unit = j * SUBGROUPS + gl_SubgroupID;
    const uint at = unit % UNITS_M * UNIT_M * SCORE_STRIDE + unit / UNITS_M * UNIT_N / 4u;
    if (unit < units) coopMatStore(sums[j], tile, at, SCORE_STRIDE, ROW_MAJOR);
  }
  barrier();
  const uint vectors = WIDTH / PACK;
  UNROLLED(i, TURNS(ROWS * vectors)) if (OWNS(ROWS * vectors)) {
    const uint line = SLOT(ROWS * vectors) / vectors, vector = SLOT(ROWS * vectors) % vectors;
    store(batch, uint[](row + line), vector, line * SCORE_STRIDE + 2u * vector);
  }
}
