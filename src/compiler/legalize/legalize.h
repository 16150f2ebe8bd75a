// Brings each node into a form that a kernel can run on the device.
#pragma once

#include "compiler/pass.h"

namespace tosavk::compiler {

class Builder;

// More would not leave a kernel enough arguments for its neighbours.
inline constexpr size_t kMaxConcatOperands = 8;

// A product with a vector becomes a reduction. Any other learns how its operands lie in memory.
Pass OrientProducts;

// Cuts reductions that are too long for one workgroup, and concatenations of too many operands, into stages.
Pass LimitLengths;

// Where descriptors are too few for all inputs, outputs and variables, the rest are copied through the arena.
Pass CopySlots;

// Leaves the variables as they were after a run that fails. It follows all passes that move or replace
// writes.
Pass ProtectState;

// Whether any kernel may use this variable, which has a device buffer of its own.
bool ReachesVariable(const Program& program, const DeviceCaps& caps, MutableBufferId buffer);

// A Reduce or a SerialReduce as one over about `splits` ranges of each row, and one over their results.
NodeId SplitReduction(Builder& b, Node node, int64_t splits);

// The length of those ranges.
Size SplitLength(const Size& length, int64_t splits);

}  // namespace tosavk::compiler
