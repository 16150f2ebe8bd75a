// Rewrites of the IR. compile.cpp gives their order.
#pragma once

#include "compiler/compile.h"
#include "compiler/ir/program.h"

namespace tosavk::compiler {

using Pass = Result<Program>(Program program, const DeviceCaps& caps, const Options& options);

// Reductions over neighbouring axes become one.
Pass MergeReductions;

// A constant factor of an fp16 operand moves behind the product, where it costs one multiplication for
// each result and no rounding of the operand.
Pass HoistScales;

// Lengthens the rows of a matrix that lies between two products to whole vectors.
Pass AlignRows;

// Gives each contraction its form (matrix-vector, tiled or split along k) and packs its weights.
Pass ShapeContractions;

// Cuts reductions that are too long for one workgroup into two stages.
Pass SplitReductions;

// Where descriptors are too few for all inputs and outputs, the rest pass through the arena.
Pass StageSlots;

}  // namespace tosavk::compiler
