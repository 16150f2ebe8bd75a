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

struct Group {
  enum class Family : uint8_t {
    kPointwise,  // Maps, serial reductions and copies, whose invocations do not cooperate.
    kRow,        // Reductions over one domain, and pointwise work before, between and after them.
    kProduct,    // Its first member, a Contraction, and pointwise work on the operands and the result.
    kAttention,  // Likewise an Attend, with its scores.
    kScatter,
    kStack,   // Has no kernel.
    kMarker,  // A Loop or an EndLoop, which has none either.
  };
  Family family = Family::kPointwise;
  Domain domain;  // Of a row group.
  NodeId first = 0;
  std::vector<NodeId> nodes;    // All that the kernel computes, in order.
  std::vector<NodeId> inputs;   // What it reads from memory, in order.
  std::vector<NodeId> outputs;  // What it writes.
  KernelConfig config;          // Set by the configure stage.

  bool HasKernel() const { return family < Family::kStack; }
  bool Computes(NodeId id) const;
  bool Reads(NodeId id) const;
};

// That of its write to a variable, which then holds for its whole kernel.
When WhenOf(const Program& program, const Group& group);

// The one Scores node of an attention group.
NodeId ScoresOf(const Program& program, const Group& group);

// The reductions of a group, by how many others each must wait for.
std::vector<std::vector<NodeId>> ReductionRounds(const Program& program, const Group& group);

}  // namespace tosavk::compiler
