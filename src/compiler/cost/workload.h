// All that the cost model knows of a group: plain numbers, from which its candidates and their times follow.
// A symbolic size stands there as its typical value, so all shapes of a class get the same choices.
#pragma once

#include "base/element_count.h"
#include "compiler/ir/group.h"

namespace tosavk::compiler {

// Counted in elements. What is computed or loaded several times counts as often.
struct Work {
  double instructions = 0, loads = 0;
  double bytes = 0;      // Of the loads, less those of a broadcast.
  double scattered = 0;  // Elements that a view takes from anywhere but beside their neighbours.
  double axes = 0;       // Of the views and pads that an element's index passes through.
};

// What pointwise and row kernels have in common.
struct Stream {
  Work work;
  double bytes = 0;       // Of the tensors, each once.
  int64_t widest = 1;     // The elements in a whole vector...
  int64_t narrowest = 1;  // ...and in a whole word of each output.
  // Of the longest serial reduction. One if it is written out, and zero if there is none.
  int64_t serial_iterations = 0;
};

enum class PatchGain : uint8_t {
  kNone,
  kTranspose,  // A view reads along the axis, so a patch has whole vectors both ways.
  kWindow,     // Windows along the axis overlap, and have the same weights.
};

// An axis of the result, along which one invocation gains by taking several vectors.
template <typename Number>
struct BasicPatchAxis {
  PatchGain gain = PatchGain::kNone;
  Number size = 1, stride = 1;
  int64_t most_rows = 1, most_elements = 1;
  bool is_dense = false;  // Each window starts one tap after the last.
  // Its size is symbolic, so the rows of a patch need not divide it: the last patch overlaps the one before.
  bool overlaps = false;
};
using PatchAxis = BasicPatchAxis<int64_t>;

struct PointwiseWorkload : Stream {
  int64_t count = 0;
  PatchAxis patch;
};

struct RowWorkload : Stream {
  FixedDomain domain;
  int64_t rounds = 1;  // Of reductions.
  int64_t passes = 1;  // Over a row: one for each round, and one to store results of its size.
  bool may_split = false;
};

struct MatVecWorkload {
  int64_t rows, length;
  int64_t width;         // The elements in a whole vector.
  int64_t patch_rows;    // An invocation takes whole patches...
  int64_t most_patches;  // ...in a number that divides this one.
  int64_t rounds;        // Of reductions.
  Work matrix;           // For each element.
  Work vector;           // For all of it.
};

// How far the sizes of a class lie from the typical ones, as a factor each way. One for a fixed size.
struct Spread {
  double batch = 1, m = 1, n = 1;
  auto operator<=>(const Spread&) const = default;
};

struct ProductWorkload {
  FixedContraction shape;  // Of the whole sum, even if it has been split.
  Work a, b;               // For each element that is loaded.
  Work epilogue;           // For each result.
  bool may_split = false;
  Spread spread{};
};

struct AttentionWorkload {
  FixedContraction scores, context;
  Work keys, values;       // For each element that is loaded.
  Work score_mod;          // For each score.
  bool is_causal = false;  // It has constant limits, which are taken to be those of a causal mask.
  bool may_split = false;
  Spread spread{};  // Of the scores.
};

using Workload =
    std::variant<PointwiseWorkload, RowWorkload, MatVecWorkload, ProductWorkload, AttentionWorkload>;

Workload WorkloadOf(const Program& program, const Group& group, bool may_split);

// Of a pointwise group.
BasicPatchAxis<Size> PatchAxisOf(const Program& program, const Group& group);

// The length of a sum decides its error and its running time, so that is the longest of the class. For
// attention's scores, the keys are too.
FixedContraction Typical(const Contraction& c);
FixedContraction TypicalScores(const Contraction& c);

// The product that `part` is a split of. It keeps the number of splits.
FixedContraction Whole(const Contraction& part);

// Saturates at INT64_MAX.
inline int64_t CountOf(std::initializer_list<int64_t> sizes) { return ElementCount(sizes); }

}  // namespace tosavk::compiler
