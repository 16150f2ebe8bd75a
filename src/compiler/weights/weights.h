// The one place that decides how each constant is stored.
//
// What depends on constants alone is computed once, at load, unless the result would be larger than what it
// is made from, as a dequantized weight is. Such a value is rematerialized: each kernel that reads it
// computes it again from its sources, which are stored.
//
// A product's weights, or their sources, are stored in the order in which it reads them. That does not
// depend on the shape of the activations.
#pragma once

#include "compiler/pass.h"

namespace tosavk::compiler {

// With fusion off nothing is rematerialized.
Pass StoreWeights;

// Whether the node is, or is a view of, a value that its readers compute for themselves.
bool IsRematerialized(const Program& program, NodeId id);

}  // namespace tosavk::compiler
