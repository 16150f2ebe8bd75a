// What follows from a config: its workgroups, shared memory and registers. Candidates are judged, times
// are estimated and kernels are declared from these same figures.
#pragma once

#include <algorithm>
#include <optional>

#include "compiler/cost/shared_tile.h"
#include "compiler/ir/kernel_config.h"
#include "compiler/ir/shapes.h"

namespace tosavk::compiler {

inline constexpr uint32_t kPointwiseInvocations = 128;

// A line is one row, or if the domain has an inner axis, a vector of neighbouring rows.
struct RowLayout {
  bool across;              // Vectors run along the inner axis, across rows.
  int64_t width;            // Of a vector.
  int64_t lines;            // In the whole domain.
  int64_t vectors;          // In a line.
  int64_t threads_per_row;  // Invocations that share a line.
  int64_t steps;            // Vectors that one invocation holds at a time...
  int64_t iterations;       // ...and how often it takes so many.
  int64_t workgroups;
};

// The most that one invocation holds of a line.
int64_t HeldVectors(int64_t width, const DeviceCaps& caps);

RowLayout LayOut(const FixedDomain& domain, const RowConfig& config, const DeviceCaps& caps);

struct TileLayout {
  uint32_t invocations;
  DType shared_type;      // Operands are converted to it on their way into shared memory.
  uint32_t vector_words;  // Shared memory is an array of vectors of this many words...
  uint32_t vector_size;   // ...or this many operand elements.
  SharedTile a, b;
  SharedTile staged;     // The results of all local splits, which take the operands' place on the way out...
  uint32_t staged_rows;  // ...so many rows of the tile at once.
  bool flushes;          // The matrix units' sums are added up outside them after each step.
  bool unpacks;          // Words of 8-bit terms are taken apart, for want of packed dot products.
  // Of an invocation: those that it cannot do without, and those that a driver would like.
  double least_registers, wanted_registers;
  double prefetched_words = 0;  // By one invocation.

  uint32_t SharedVectors() const { return std::max(b.End(), staged.End()); }
  uint32_t SharedBytes() const { return SharedVectors() * vector_words * 4; }
};

// `contraction` is the whole sum.
TileLayout LayOut(const FixedContraction& contraction, const Tiling& tiling, const DeviceCaps& caps);

// For a tiling with a packed operand.
struct PackedLayout {
  uint32_t invocations;
  uint32_t vector_words, vector_size;
  uint32_t share_vectors;                          // In one lane's share of a fragment of the right operand.
  uint32_t fragments_m, fragments_n, fragments_k;  // Of one warp tile, in one step.
  SharedTile a;                                    // Unless it is fed directly.
  uint32_t shared_vectors;                         // It and the sums of all local splits take the same place.
  bool reads_ahead;    // It goes from there into registers one fragment before its use.
  uint32_t stages;     // Matrix units add up the sum in so many parts, one after another.
  bool spills_totals;  // The earlier parts' sums leave the registers.
  double registers;

  uint32_t SharedBytes() const { return shared_vectors * vector_words * 4; }
};

PackedLayout LayOutPacked(const FixedContraction& contraction, const Tiling& tiling, const DeviceCaps& caps);

// An epilogue is written out for all of a lane's results if that takes no more instructions than this. Its
// loads can then all be in flight together.
inline constexpr double kLongestUnrolledEpilogue = 1536;
inline double EpilogueLength(double results, double instructions_each) {
  constexpr double kInstructionsToStore = 4;
  return results * (instructions_each + kInstructionsToStore);
}

// The kernel can work with this layout...
bool CanPack(const MatrixShape& fragment);
// ...and a lane holds the same rows of the left operand as of the sums, and the same terms of both operands.
bool CanFeedDirectly(const MatrixShape& fragment);

// The fragments along k that one vector of a directly fed operand serves.
uint32_t FragmentsPerVector(const MatrixShape& fragment, const DeviceCaps& caps);

// The fewest fragments of sums in which a lane has a pair of columns.
inline uint32_t LeastInterleaved(const MatrixShape& fragment) {
  return fragment.n > fragment.lanes.sums.along.lanes ? 1 : 2;
}

// The order of a weight that serves all classes of shapes.
struct PackedOrder {
  Feed feed;
  uint32_t interleaved;
};
PackedOrder OneOrderOf(const FixedContraction& contraction, const MatrixShape& fragment);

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
