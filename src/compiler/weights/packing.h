// A constant right operand can be stored as the lanes of matrix units hold it, so that one load fills a
// lane's share of a matrix and nothing passes through shared memory.
//
// Packing also deals the columns out so that each lane ends up with neighbouring results, which it stores as
// one vector. For a direct feed it deals the terms out likewise, to match whole vectors of the left operand.
#pragma once

#include "compiler/ir/builder.h"

namespace tosavk::compiler {

// Marks the products whose right operand could be packed without being stored twice or widened.
void MarkPackable(Program& program, bool has_one_order);

// `weights`, which are [batch, n, k], as [batch, runs, k fragments, fragments of a run, lanes, share] for
// `c.tiling`. A run is `c.interleaved` fragments of columns.
NodeId Pack(Builder& b, NodeId weights, const Contraction& c, const DeviceCaps& caps);

// The same elements, for the part of `whole` that `c` is, as a view of an order that no tiling decides.
NodeId PackInOneOrder(Builder& b, NodeId weights, const Contraction& whole, const Contraction& c,
                      const DeviceCaps& caps);

// Packing puts a weight in order anyway.
inline NodeId BeforeCopy(const Builder& b, NodeId weights) {
  return b[weights].Is<ir::Copy>() ? b[weights].operands[0] : weights;
}

// The elements of `weights` as they are, but read from where PackInOneOrder puts them for `tiling`.
NodeId ThroughOneOrder(Builder& b, NodeId weights, const Contraction& whole, const Tiling& tiling,
                       const DeviceCaps& caps);

}  // namespace tosavk::compiler
