// The nodes that share a kernel.
#pragma once

#include "compiler/ir/kernel_config.h"
#include "compiler/ir/program.h"
#include "compiler/plan.h"

namespace tosavk::compiler {

// What a kernel may read and write besides its predicate, or the status word.
inline constexpr size_t kMaxTensors = kMaxArguments - 1;

// Serial reductions up to this long are written out, so that neighbouring windows can share their loads.
inline constexpr int64_t kLongestUnrolledSerial = 16;

// How many terms of a serial reduction are written out in its loop.
int64_t TermsPerIteration(int64_t length);

// The rows of a matrix-vector product whose results must meet, as a gate's and its value's do: so many
// `rows`, which lie `stride` apart. Patches are numbered in the order of their first rows.
struct Patch {
  // It comes from so many `patches` from `first` on, and has one element for each, or one for each row.
  struct Output {
    int64_t first, patches, elements;
  };
  int64_t rows = 1, stride = 1;
  std::vector<Output> outputs{};  // As in the group.
};

struct Group {
  enum class Family : uint8_t {
    kPointwise,  // Maps, serial reductions and copies, whose invocations do not cooperate.
    kRow,        // Reductions over one domain, and pointwise work before, between and after them.
    kMatVec,     // Its first member, a Reduce of a matrix and a vector, with the work on the vector and the
                 // results.
    kProduct,    // Its first member, a Contraction, and pointwise work on the operands and the result.
    kAttention,  // Likewise an Attend, with its scores.
    kScatter,
    kStack,   // Has no kernel.
    kMarker,  // A Loop or an EndLoop, which has none either.
  };
  Family family = Family::kPointwise;
  Domain domain;  // Of a row group, or a matrix-vector product.
  NodeId first = 0;
  std::vector<NodeId> nodes;    // All that the kernel computes, in order.
  std::vector<NodeId> inputs;   // What it reads from memory, in order.
  std::vector<NodeId> outputs;  // What it writes.
  KernelConfig config;          // Set by the configure stage.
  Patch patch{};                // Of a matrix-vector product.

  bool HasKernel() const { return family < Family::kStack; }
  bool Computes(NodeId id) const;
  bool Reads(NodeId id) const;
};

// Whether it is a float matrix of fixed sizes times a vector, with rows that a workgroup can take whole.
bool IsMatVec(const Program& program, const Node& node);

// `host`, with the nodes and outputs of both, and the inputs that neither computes.
Group United(Group host, const Group& guest);

// That of its writes to variables.
When WhenOf(const Program& program, const Group& group);

// The one Scores node of an attention group.
NodeId ScoresOf(const Program& program, const Group& group);

// The reductions of a group, by how many others each must wait for.
std::vector<std::vector<NodeId>> ReductionRounds(const Program& program, const Group& group);

}  // namespace tosavk::compiler
