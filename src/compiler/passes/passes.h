// Rewrites of the IR. compile.cpp gives their order.
#pragma once

#include "compiler/compile.h"
#include "compiler/ir/program.h"

namespace tosavk::compiler {

// Reductions over neighbouring axes become one.
Program MergeReductions(const Program& program);

// A constant factor of an fp16 operand moves behind the product, where it costs one multiplication for
// each result and no rounding of the operand.
Program HoistScales(const Program& program);

// Lengthens the rows of a matrix that lies between two products to whole vectors.
Program AlignRows(const Program& program);

// Gives each contraction its form (matrix-vector, tiled or split along k) and packs its weights.
Program ShapeContractions(const Program& program, const DeviceCaps& caps, const Options& options);

// Cuts reductions that are too long for one workgroup into two stages.
Program SplitReductions(const Program& program, const DeviceCaps& caps);

// Where descriptors are too few for all inputs and outputs, the rest pass through the arena.
Program StageSlots(const Program& program, const DeviceCaps& caps);

}  // namespace tosavk::compiler
