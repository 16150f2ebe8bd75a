// What the two cores of the tiled product have in common. tiling.cpp counts this memory.
shared pack_t tile[SHARED_PACKS];

#define GRID_M (TILE_M / WORKER_M)
#define GRID_N (TILE_N / WORKER_N)
#define K_PACKS (TILE_K / PACK)
#define PADDING (4u / PACK_WORDS)

// Results leave through the same memory, UNIT_M rows of each worker at a time.
#define STAGED_ROWS (GRID_M * UNIT_M)
#define SUMS_PER_PACK (PACK_WORDS / SUM_WORDS)
// Where pack i of a staged row lies. A gap after each 32 words lets neighbours that read two packs
// each use different banks.
#define STAGED(i) ((i) + (i) * PACK_WORDS / 32u * PADDING)

sum_t results[STORES][STORE_WIDTH];
void collect(uint pass);

