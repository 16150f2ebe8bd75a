// Rewrites that only make a program faster. They are skipped with fusion off. None may make a result less
// accurate, or leave a value computed twice in different ways.
#pragma once

#include "compiler/pass.h"

namespace tosavk::compiler {

// A SCATTER into a variable, the graph's or a loop's, writes only its rows, and what is read after the last
// write is not copied.
Pass UpdateInPlace;

// The other values that a counted loop carries alternate between two buffers, and so are not copied either.
// It follows UpdateInPlace.
Pass DoubleBuffer;

// A reduction of a reduction takes one kernel where it can.
Pass ChainReductions;

// A constant factor of an fp16 operand moves behind the product, where it costs one multiplication for
// each result and no rounding of the operand.
Pass HoistScales;

// Activations and sums whose results are rounded to a narrow type are done more cheaply.
Pass Coarsen;

// A product, maps of its results, a softmax and a second product become Scores and an Attend.
Pass FuseAttention;

// Products that are alike and concatenated, as the groups of a convolution are, become one batched product.
Pass BatchConcats;

// Products of one tensor with several weights become one, whose columns are shared out after.
Pass MergeSiblings;

// Maps between two reductions over the same view of a tensor are done in that view's order, and so in their
// kernel.
Pass RaiseViews;

// One number that multiplies an fp16 vector, as a norm's does, moves behind the vector's product with a
// matrix, once that is a reduction. The product then need not wait for it.
Pass HoistVectorScales;

// A matrix-vector product in a loop, whose result is cut into gates, becomes a reduction for each gate. The
// step then takes one kernel.
Pass SplitGates;

// A transposed tensor whose rows are gathered many times over is stored first, so that each row lies
// together.
Pass StoreGathered;

// Lengthens the rows of a matrix that lies between two products to whole vectors.
Pass AlignRows;

// Many products that are concatenated store their results end to end, and a view puts them side by side.
Pass StackProducts;

}  // namespace tosavk::compiler
