// Attention's feed for a head that fits: the queries are loaded once, and the next chunk's keys and values are on
// their way during this one's products. Given: the tiles queries, keys and values, their hooks, and a core.
pack_t next_q[TURNS(SLOTS(queries))], next_k[TURNS(SLOTS(keys))], next_v[TURNS(SLOTS(values))];

void fetch_queries(uint batch, uint row) { FETCH(next_q, queries, load_q, row, 0u) }

void fetch(uint batch, uint chunk) {
  FETCH(next_k, keys, load_k, chunk * CHUNK, 0u)
  FETCH(next_v, values, load_v, STRIP * WIDTH, chunk * CHUNK)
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

void before_weighing(uint batch, uint row, uint chunk, uint end) {
  if (chunk + 1u < end) fetch(batch, chunk + 1u);
}

void score() {
  clear_scores();
  add_scores();
  take_scores();
}

void attend(uint batch, uint row, uint chunk, uint end, float fades[HELD_ROWS]) {
  share_weights();
  add_values(0u, fades);
  if (chunk + 1u < end) {
    turn_over();
    put();
  }
}
