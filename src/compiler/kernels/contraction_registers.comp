// The core for ordinary arithmetic. A worker is an invocation, whose columns come in runs of four.
// Neighbours in pairs share their rows or their columns, which halves the cost of a shared load.
#define PAIR 2u
#define WORKER_ROW (INVOCATION % PAIR + INVOCATION / (PAIR * GRID_N) % (GRID_M / PAIR) * PAIR)
#define WORKER_COLUMN (INVOCATION / PAIR % GRID_N)
#define WORKER_SLICE (INVOCATION / (GRID_M * GRID_N) % SLICES)

sum_t sums[WORKER_M][WORKER_N];

// One pack of padding after every fourth row puts the workers' runs in different banks.
uint start_of(uint row) { return row * K_PACKS + row / 4u; }

// For a workgroup's load number `slot` of the tile at (row, k): the row and k to give its hook, and
// where the pack goes. Neighbours load along the axis that is contiguous.
uvec3 place(uint start, uint rows, bool transposed, uint slot, uint row, uint k) {
  const uvec2 at = transposed ? uvec2(slot % rows, slot / rows) : uvec2(slot / K_PACKS, slot % K_PACKS);
  return uvec3(row + at.x, k / PACK + at.y, start + start_of(at.x) + at.y);
}
uvec3 place_a(uint slot, uint row, uint k) { return place(0u, TILE_M, A_TRANSPOSED != 0u, slot, row, k); }
uvec3 place_b(uint slot, uint row, uint k) {
  return place(A_PACKS, TILE_N, B_TRANSPOSED != 0u, slot, row, k);
}

void clear() { UNROLLED(i, WORKER_M) UNROLLED(j, WORKER_N) sums[i][j] = sum_t(0); }

void multiply() {
  UNROLLED(unit, K_PACKS / SLICES) {
    const uint k = WORKER_SLICE * (K_PACKS / SLICES) + unit;
    pack_t b[WORKER_N];
    UNROLLED(j, WORKER_N)
      b[j] = tile[A_PACKS + start_of((j / 4u * GRID_N + WORKER_COLUMN) * 4u) + j % 4u * K_PACKS + k];
    UNROLLED(i, WORKER_M) {
      const pack_t a = tile[start_of(WORKER_ROW * WORKER_M + i) + k];
      UNROLLED(word, 4u) UNROLLED(j, WORKER_N) sums[i][j] = multiply_add(a[word], b[j][word], sums[i][j]);
    }
  }
}

void stage(uint pass) {
  UNROLLED(i, WORKER_M) if (i / UNIT_M == pass) UNROLLED(run, WORKER_N / 4u) {
    const uint row = WORKER_SLICE * STAGED_ROWS + WORKER_ROW * UNIT_M + i % UNIT_M, j = run * 4u;
    const uint at = row * STAGED_STRIDE + STAGED((run * GRID_N + WORKER_COLUMN) * SUM_WORDS);
#if SUM_WORDS == 2
    tile[at] = pack_t(sums[i][j], sums[i][j + 1u]);
    tile[at + 1u] = pack_t(sums[i][j + 2u], sums[i][j + 3u]);
#else
    tile[at] = pack_t(to_word(sums[i][j]), to_word(sums[i][j + 1u]),
                      to_word(sums[i][j + 2u]), to_word(sums[i][j + 3u]));
#endif
  }
}

