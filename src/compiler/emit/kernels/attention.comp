// Each subgroup takes UNIT_M queries through both products, with their scores in its registers between.
// Keys and then values stream through shared memory in chunks, for the whole workgroup. A step is SPAN
// keys, a vector for each of the PARTS invocations of a row.
// Given: M, ROWS, KEYS, CHUNK, DEPTH, WIDTH, PARTS; the tiles keys, values, queries and staged; the hooks
// load_q, load_k, load_v and store; and weigh, which calls score for each step, then advance, and then attend
// for each step. Once the queries are in registers, `staged` takes their place, to pass a step between the
// matrix units' own layout and whole vectors.
#define SPAN (PARTS * PACK)
#define CHUNKS ((KEYS + CHUNK - 1u) / CHUNK)

#define FIRST_ROW (gl_SubgroupID * UNIT_M)
#define ROW (FIRST_ROW + gl_SubgroupInvocationID % UNIT_M)
#define PART (gl_SubgroupInvocationID / UNIT_M)
#define SUBGROUP_BARRIER() \
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease)

uint batch;
pack_t next_k[TURNS(SLOTS(keys))], next_v[TURNS(SLOTS(values))];
left_t q[DEPTH / UNIT_K];
sums_t sums[WIDTH / UNIT_N];

// Puts a chunk in shared memory, and sends for the one after. Those of the values follow the keys'.
void advance(uint chunk) {
  barrier();
  if (chunk < CHUNKS) {
    PUT(next_k, keys)
  } else {
    PUT(next_v, values)
  }
  if (chunk + 1u < CHUNKS) {
    FETCH(next_k, keys, load_k, (chunk + 1u) * CHUNK, 0u)
  } else if (chunk + 1u < 2u * CHUNKS) {
    FETCH(next_v, values, load_v, 0u, (chunk + 1u - CHUNKS) * CHUNK)
  }
  barrier();
}

void stage(sums_t unit, uint j) {
  coopMatStore(unit, tile, staged_at(FIRST_ROW, 2u * j * UNIT_N / PACK), staged_stride, ROW_MAJOR);
}

void collect(uint pass) {
  SUBGROUP_BARRIER();
  UNROLLED(j, PACK)
    results[0][j] = uintBitsToFloat(tile[staged_at(ROW, 2u * PART + j / 4u)][j % 4u]);
  SUBGROUP_BARRIER();
}

// Leaves the invocation's scores in `results`.
void score(uint step) {
  if (step * SPAN % CHUNK == 0u) advance(step * SPAN / CHUNK);
  UNROLLED(j, SPAN / UNIT_N) {
    sums_t scores = sums_t(0);
    UNROLLED(u, DEPTH / UNIT_K) {
      right_t k;
      LOAD_RIGHT(k, keys, step * SPAN % CHUNK + j * UNIT_N, u * UNIT_K);
      scores = coopMatMulAdd(q[u], k, scores);
    }
    stage(scores, j);
  }
  collect(0u);
}

void attend(uint step, pack_t weights) {
  if (step > 0u && step * SPAN % CHUNK == 0u) advance(CHUNKS + step * SPAN / CHUNK);
  tile[staged_at(ROW, PART)] = weights;
  SUBGROUP_BARRIER();
  UNROLLED(u, SPAN / UNIT_K) {
    left_t p;
    LOAD_LEFT(p, staged, FIRST_ROW, u * UNIT_K);
    UNROLLED(j, WIDTH / UNIT_N) {
      right_t v;
      LOAD_RIGHT(v, values, j * UNIT_N, step * SPAN % CHUNK + u * UNIT_K);
      sums[j] = coopMatMulAdd(p, v, sums[j]);
    }
  }
  SUBGROUP_BARRIER();
}

void main() {
  if (!HAS_WORK) return;
  POISON_TILE();
  const uint tiles = (M + ROWS - 1u) / ROWS, row = GROUP % tiles * ROWS;
  batch = GROUP / tiles;
  pack_t next_q[TURNS(SLOTS(queries))];
  FETCH(next_q, queries, load_q, row, 0u)
  FETCH(next_k, keys, load_k, 0u, 0u)
  PUT(next_q, queries)
  barrier();
  UNROLLED(u, DEPTH / UNIT_K) LOAD_LEFT(q[u], queries, FIRST_ROW, u * UNIT_K);

  UNROLLED(j, WIDTH / UNIT_N) sums[j] = sums_t(0);
  weigh(batch, min(row + ROW, M - 1u), PART);

  UNROLLED(step, WIDTH / SPAN) {
    UNROLLED(j, SPAN / UNIT_N) stage(sums[step * (SPAN / UNIT_N) + j], j);
    store(batch, uint[](row + ROW), step * PARTS + PART, 0u);
  }
}
