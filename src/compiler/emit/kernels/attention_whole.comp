// Attention's loads for a head that fits in shared memory. The queries are loaded once. The next chunk's keys
// and values are prefetched into registers during this chunk's products.
// Given: the tiles queries, keys and values, their hooks, and the products.
vector_t next_q[PER_THREAD(VECTORS_IN(queries))];
vector_t next_k[PER_THREAD(VECTORS_IN(keys))];
vector_t next_v[PER_THREAD(VECTORS_IN(values))];

void fetch_queries(uint batch, uint row) { FETCH(next_q, queries, load_q, row, 0u) }

void fetch(uint batch, uint chunk) {
  FETCH(next_k, keys, load_k, chunk * CHUNK, 0u)
  FETCH(next_v, values, load_v, VALUE_BLOCK * WIDTH, chunk * CHUNK)
}

void put() {
  PUT(next_k, keys)
  PUT(next_v, values)
  barrier();
}

void start(uint batch, uint chunk) {
  fetch(batch, chunk);
  PUT(next_q, queries)
  keep_queries();
  put();
}

void begin_chunk(uint batch, uint row, uint chunk, uint end) {
  if (chunk + 1u < end) fetch(batch, chunk + 1u);
}

void score() {
  clear_scores();
  add_scores();
  take_scores();
}

void attend(uint batch, uint row, uint chunk, uint end, float rescales[HELD_ROWS]) {
  share_weights();
  add_values(0u, rescales);
  if (chunk + 1u < end) {
    swap_buffers();
    put();
  }
}
