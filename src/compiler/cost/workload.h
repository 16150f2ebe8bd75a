// All that the cost model knows of a group: plain numbers, from which its candidates and their times follow.
#pragma once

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

// An axis of the result, along which one invocation gains by taking several vectors.
struct PatchAxis {
  enum class Gain : uint8_t {
    kNone,
    kTranspose,  // A view reads along it, so a patch has whole vectors both ways.
    kWindow,     // Windows along it overlap, and have the same weights.
  };
  Gain gain = Gain::kNone;
  int64_t size = 1, stride = 1;
  int64_t most_rows = 1, most_elements = 1;
  bool is_dense = false;  // Each window starts one tap after the last.
};

struct PointwiseWorkload : Stream {
  int64_t count = 0;
  PatchAxis patch;
};

struct RowWorkload : Stream {
  Domain domain;
  int64_t rounds = 1;  // Of reductions.
  int64_t passes = 1;  // Over a row: one for each round, and one to store results of its size.
  bool may_split = false;
};

struct ProductWorkload {
  Contraction shape;  // Of the whole sum, even if it has been split.
  Work a, b;          // For each element that is loaded.
  Work epilogue;      // For each result.
  bool may_split = false;
};

struct AttentionWorkload {
  Contraction scores, context;
  Work keys, values;       // For each element that is loaded.
  Work score_mod;          // For each score.
  bool is_causal = false;  // It has constant limits, which are taken to be those of a causal mask.
  bool may_split = false;
};

using Workload = std::variant<PointwiseWorkload, RowWorkload, ProductWorkload, AttentionWorkload>;

Workload WorkloadOf(const Program& program, const Group& group, bool may_split);

// The product that `part` is a split of. It keeps the number of splits.
Contraction Whole(Contraction part);

}  // namespace tosavk::compiler
