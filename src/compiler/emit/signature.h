// What decides a group's kernel. Writing and compiling one is slow and models repeat their layers, so groups
// with equal signatures share it.
#pragma once

#include "compiler/emit/emit.h"

namespace tosavk::compiler {

// What a dispatch passes to its kernel. Groups with equal signatures use each place in these lists alike.
struct Parameters {
  std::vector<TensorId> tensors;  // All that the group reads or writes.
  std::vector<NodeId> slices;     // Views of which the signature has only the offset's alignment.
  std::vector<NodeId> checks;     // The signature lacks their numbers.
  bool iterates = false;          // Whether it uses the iteration of its loop.

  // The places in `Dispatch::offsets` that are left for slices and sizes.
  size_t FreeOffsets() const { return 2 * (kMaxArguments - tensors.size()) - checks.size() - iterates; }
};

Parameters ParametersOf(const Program& program, const Group& group);

// An emitter may look at nothing that this leaves out.
std::string SignatureOf(const EmitContext& context, const Group& group, const Parameters& parameters);

}  // namespace tosavk::compiler
