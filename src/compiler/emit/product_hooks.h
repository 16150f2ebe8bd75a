// The hooks through which the tiled product and attention reach their matrices. The kernel's invocations
// must be set first.
#pragma once

#include "compiler/cost/shared_tile.h"
#include "compiler/emit/writer.h"

namespace tosavk::compiler {

// So many vectors, each of so many words or elements, and the tiles that lie in them.
struct SharedMemory {
  uint32_t vectors, vector_words, vector_size;
  std::vector<std::pair<std::string_view, SharedTile>> tiles;
};

// One side of a product, with the extents that whole tiles round it up to.
struct OperandTiles {
  std::string_view name;
  size_t side;  // 0 or 1.
  Size padded_rows, padded_k;
  int64_t tile_rows;  // Those that one workgroup loads.
  DType shared_type = DType::kFp16;
  int64_t vector_size = 8;
  bool matrix_units = true;
  int64_t held_vectors = 0;  // If not zero, the slots of `Code::HoldLoads`.
};

// vector_t load_NAME(batch, row, k) gives one vector: along k, or along the rows where matrix units read the
// operand transposed. That coordinate counts vectors. Past k it gives zeros; past the rows, anything.
void AppendLoad(KernelWriter& writer, const Node& product, const OperandTiles& operand);

struct ResultTiles {
  Size padded_m, padded_n;  // A row number that is not below m is skipped.
  int64_t count, width;
  int64_t passes;            // Calls by one invocation.
  bool holds_loads = false;  // Those that need no result, in a slot of `Code::HoldLoads` for each pass.
};

// Defines the sizes M, N, STEPS, TILE_*, WARP_*, GRID_* and LOCAL_SPLITS, and fills in the launch.
void DeclareProduct(KernelWriter& writer, const Contraction& c, const Tiling& tiling);

// Must come before the hooks.
void AppendShared(KernelWriter& writer, const SharedMemory& memory, DType sums, const ResultTiles& results);

// store(batch, rows, column, pass) finishes `count` vectors of `width` results, one under another. It has
// collect(pass) fill `results` only once the loads that do not need them are under way. Gives the words
// that all passes hold.
int64_t AppendStore(KernelWriter& writer, const Group& group, const ResultTiles& tiles);

}  // namespace tosavk::compiler
