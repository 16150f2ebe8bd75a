// Attention's loads for a head too large for shared memory. For each chunk, the queries and keys pass through
// it in HEAD_BLOCKS blocks of DEPTH terms, and then the values in tiles of VALUE_TILE columns. Each is
// prefetched into registers during the work on the one before.
// Given: the tiles queries, keys and values, their hooks, and the products.
vector_t next_q[PER_THREAD(VECTORS_IN(queries))];
vector_t next_k[PER_THREAD(VECTORS_IN(keys))];
vector_t next_v[PER_THREAD(VECTORS_IN(values))];

void fetch_queries(uint batch, uint row) { FETCH(next_q, queries, load_q, row, 0u) }

void start(uint batch, uint chunk) { FETCH(next_k, keys, load_k, chunk * CHUNK, 0u) }

void begin_chunk(uint batch, uint row, uint chunk, uint end) {
  clear_scores();
  [[dont_unroll]] for (uint block = 1u; block <= HEAD_BLOCKS; ++block) {
    barrier();
    PUT(next_q, queries)
    PUT(next_k, keys)
    barrier();
    if (block < HEAD_BLOCKS) {
      FETCH(next_q, queries, load_q, row, block * DEPTH)
      FETCH(next_k, keys, load_k, chunk * CHUNK, block * DEPTH)
    }
    read_queries();
    add_scores();
  }
  FETCH(next_v, values, load_v, VALUE_BLOCK * WIDTH, chunk * CHUNK)
}

void score() { take_scores(); }

// It fetches after the last chunk too, or the head blocks' registers would stay taken beside the values'.
void attend(uint batch, uint row, uint chunk, uint end, float rescales[HELD_ROWS]) {
  share_weights();
  UNROLLED(value_tile, WIDTH / VALUE_TILE) {
    barrier();
    PUT(next_v, values)
    barrier();
    if (value_tile + 1u < WIDTH / VALUE_TILE) {
      FETCH(next_v, values, load_v, VALUE_BLOCK * WIDTH + (value_tile + 1u) * VALUE_TILE, chunk * CHUNK)
    } else {
      fetch_queries(batch, row);
      start(batch, min(chunk + 1u, end - 1u));
    }
    add_values(value_tile, rescales);
  }
}
