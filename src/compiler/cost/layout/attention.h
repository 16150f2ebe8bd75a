// The shared memory and registers of a flash attention kernel.
#pragma once

#include <optional>

#include "compiler/cost/shared_tile.h"
#include "compiler/ir/kernel_config.h"
#include "compiler/ir/shapes.h"

namespace tosavk::compiler {

// How matrix units hold attention's scores.
struct ScoreFragment {
  bool transposed;         // A query is a column of the sums, and the right operand.
  uint32_t queries, keys;  // Of a fragment of sums.
  uint32_t held_rows;      // The queries of which a lane has some scores.
  // Of a query's keys, as sums and as an operand. If they differ, lanes trade them.
  AxisLayout scores, terms;
};
// None if the layout does not suit attention.
std::optional<ScoreFragment> ScoreFragmentOf(const MatrixShape& fragment);

struct AttentionLayout {
  uint32_t invocations;
  DType shared_type;
  uint32_t vector_size;
  uint32_t run;           // The keys, and the columns of the result, that lie together in an invocation.
  uint32_t depth, width;  // Of a head block and of a value block, with padding.
  uint32_t value_tile;    // The columns of the value block that are in shared memory at a time.
  SharedTile queries, keys, values;
  SharedTile weights;  // Without matrix units. They take the place of keys that are done with.
  uint32_t shared_vectors;
  bool shuffles;  // Else the threads of a row meet in shared memory.
  double registers;

  uint32_t SharedBytes() const { return shared_vectors * 16 + (shuffles ? 0 : invocations * 4); }
};

AttentionLayout LayOut(const FixedContraction& scores, const FixedContraction& context,
                       const AttentionConfig& config, const DeviceCaps& caps);

}  // namespace tosavk::compiler
