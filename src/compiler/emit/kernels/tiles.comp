// What products and attention share: tiles in shared memory, and the way of operands into them and of
// results out. cost/shared_tile.h declares each tile t, as t_lines, t_packs, t_stride, t_transposed and t_at.
// Given: pack_t, PACK, SHARED_PACKS, sum_t, STORES, STORE_WIDTH.
shared pack_t tile[SHARED_PACKS];

// A store hook calls `collect`, which the skeleton defines, to fill `results`.
sum_t results[STORES][STORE_WIDTH];
void collect(uint pass);

// Spreads `slots` loads over the workgroup, as turn i of each invocation. Where they do not come out
// even the last is done again, which is cheaper than a branch; only its owner may store it.
#define TURNS(slots) (((slots) + INVOCATIONS - 1u) / INVOCATIONS)
#define OWNS(slots) ((slots) % INVOCATIONS == 0u || i * INVOCATIONS + INVOCATION < (slots))
#define SLOT(slots) (OWNS(slots) ? i * INVOCATIONS + INVOCATION : (slots) - 1u)
#define SLOTS(t) (t##_lines * t##_packs)

// Each kind of tile defines spot, the line and pack that a slot fills, and source, the row and k to ask a hook for.
#define SPOT(t) spot(t##_lines, t##_packs, t##_transposed, SLOT(SLOTS(t)))
#define FETCH(next, t, load, row, k) \
  UNROLLED(i, TURNS(SLOTS(t))) { \
    const uvec2 at = source(SPOT(t), t##_transposed, row, k); \
    next[i] = load(batch, at.x, at.y); \
  }
#define PUT(next, t) \
  UNROLLED(i, TURNS(SLOTS(t))) if (OWNS(SLOTS(t))) { \
    const uvec2 at = SPOT(t); \
    tile[t##_at(at.x, at.y)] = next[i]; \
  }

#ifdef POISON
#define POISON_TILE() \
  for (uint i = INVOCATION; i < SHARED_PACKS; i += INVOCATIONS) tile[i] = pack_t(~0u); barrier()
#else
#define POISON_TILE()
#endif

