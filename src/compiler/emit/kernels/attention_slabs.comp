// Attention's feed for a head of any size. For each chunk, the queries and keys pass through shared memory in SLABS of
// DEPTH terms, and then the values in panels of PANEL columns. Each is fetched during the work on the one before.
// Given: the tiles queries, keys and values, their hooks, and a core.
pack_t next_q[TURNS(SLOTS(queries))], next_k[TURNS(SLOTS(keys))], next_v[TURNS(SLOTS(values))];

void fetch_queries(uint batch, uint row) { FETCH(next_q, queries, load_q, row, 0u) }

void start(uint batch, uint chunk) { FETCH(next_k, keys, load_k, chunk * CHUNK, 0u) }

void before_weighing(uint batch, uint row, uint chunk, uint end) {
  clear_scores();
  [[dont_unroll]] for (uint slab = 1u; slab <= SLABS; ++slab) {
    barrier();
    PUT(next_q, queries)
    PUT(next_k, keys)
    barrier();
    if (slab < SLABS) {
      FETCH(next_q, queries, load_q, row, slab * DEPTH)
      FETCH(next_k, keys, load_k, chunk * CHUNK, slab * DEPTH)
    }
    read_queries();
    add_scores();
  }
  FETCH(next_v, values, load_v, STRIP * WIDTH, chunk * CHUNK)
}

void score() { take_scores(); }

// It fetches after the last chunk too, or the slabs' registers would stay taken beside the values'.
void attend(uint batch, uint row, uint chunk, uint end, float fades[HELD_ROWS]) {
  share_weights();
  UNROLLED(panel, WIDTH / PANEL) {
    barrier();
    PUT(next_v, values)
    barrier();
    if (panel + 1u < WIDTH / PANEL) {
      FETCH(next_v, values, load_v, STRIP * WIDTH + (panel + 1u) * PANEL, chunk * CHUNK)
    } else {
      fetch_queries(batch, row);
      start(batch, min(chunk + 1u, end - 1u));
    }
    add_values(panel, fades);
  }
}
