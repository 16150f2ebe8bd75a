// The one place that decides how each constant is stored.
//
// What depends on constants alone is computed once, at load, unless the result would be larger than what it
// is made from, as a dequantized weight is. Such a value is a recipe: its nodes are marked `recomputed`,
// and each kernel that reads it computes it from its ingredients, which are stored.
//
// A product's weights, or their ingredients, are stored in the order in which it reads them. That does not
// depend on the shape of the activations.
#pragma once

#include "compiler/pass.h"

namespace tosavk::compiler {

// With fusion off there are no recipes.
Pass StoreWeights;

}  // namespace tosavk::compiler
