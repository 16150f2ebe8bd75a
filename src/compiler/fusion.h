// Decides which values are stored and which are computed where they are used, and so which nodes
// share a kernel.
#pragma once

#include "compiler/ir/program.h"
#include "tosavk/error.h"
#include "tosavk/limits.h"

namespace tosavk::compiler {

// Folds up to this long are written out, so that neighbouring windows can share their loads.
inline constexpr int64_t kLongestUnrolledFold = 16;

struct Group {
  enum class Family : uint8_t {
    kPointwise,
    kRow,        // Reductions over one domain, and pointwise work before, between and after them.
    kProduct,    // Its first member, a kContract, and pointwise work on the result.
    kAttention,  // Two products and the row group between them. See attention.h.
    kScatter,
    kMarker,  // A kLoop or kEndLoop, which is no kernel.
  };
  Family family = Family::kPointwise;
  Domain domain;  // Of a row group.
  NodeId first = 0;
  NodeId second = 0;            // The later product of attention.
  std::vector<NodeId> nodes;    // All that the kernel computes, in order.
  std::vector<NodeId> inputs;   // What it reads from memory.
  std::vector<NodeId> outputs;  // What it writes.
};

// In an order in which they can run. With `fuse` off, only views and work on literals are shared.
Result<std::vector<Group>> FormGroups(const Program& program, bool fuse, const ProgramLimits& limits);

std::string Print(const std::vector<Group>& groups);

}  // namespace tosavk::compiler
