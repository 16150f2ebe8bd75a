// What products and attention share: tiles in shared memory, and the copying of operands into them. Shared
// memory is an array of vectors of up to 16 bytes, or VECTOR_SIZE elements. cost/shared_tile.h declares each
// tile t, as t_lines, t_vectors, t_stride, t_transposed and t_at.
// Given: vector_t, VECTOR_SIZE, SHARED_VECTORS, sum_t, STORES, STORE_WIDTH.
shared vector_t tile[SHARED_VECTORS];

// A store hook calls `collect`, which the skeleton defines, to fill `results`.
sum_t results[STORES][STORE_WIDTH];
void collect(uint pass);

// Spreads `count` loads over the workgroup. Each invocation loops over i. Where they do not come out
// even the last is done again, which is cheaper than a branch; only its owner may store it.
#define PER_THREAD(count) (((count) + INVOCATIONS - 1u) / INVOCATIONS)
#define OWNS(count) ((count) % INVOCATIONS == 0u || i * INVOCATIONS + INVOCATION < (count))
#define INDEX(count) (OWNS(count) ? i * INVOCATIONS + INVOCATION : (count) - 1u)
#define VECTORS_IN(t) (t##_lines * t##_vectors)

// Each kind of tile defines position_in_tile, the line and vector that a load fills, and source, the row and
// k to ask a hook for. FETCH loads into registers, and PUT stores those in shared memory.
#define POSITION(t) position_in_tile(t##_lines, t##_vectors, t##_transposed, INDEX(VECTORS_IN(t)))
#define FETCH(next, t, load, row, k) \
  UNROLLED(i, PER_THREAD(VECTORS_IN(t))) { \
    const uvec2 at = source(POSITION(t), t##_transposed, row, k); \
    next[i] = load(batch, at.x, at.y); \
  }
#define PUT(next, t) \
  UNROLLED(i, PER_THREAD(VECTORS_IN(t))) if (OWNS(VECTORS_IN(t))) { \
    const uvec2 at = POSITION(t); \
    tile[t##_at(at.x, at.y)] = next[i]; \
  }

#ifdef POISON
#define POISON_TILE() \
  for (uint i = INVOCATION; i < SHARED_VECTORS; i += INVOCATIONS) tile[i] = vector_t(~0u); barrier()
#else
#define POISON_TILE()
#endif

