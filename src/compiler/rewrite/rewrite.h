// Rewrites that only make a program faster. They are skipped with fusion off. None may make a result less
// accurate, or leave a value computed twice in different ways.
#pragma once

#include "compiler/pass.h"

namespace tosavk::compiler {

// A reduction of a reduction takes one kernel where it can.
Pass ChainReductions;

// A constant factor of an fp16 operand moves behind the product, where it costs one multiplication for
// each result and no rounding of the operand.
Pass HoistScales;

// Lengthens the rows of a matrix that lies between two products to whole vectors.
Pass AlignRows;

// Many products that are concatenated store their results end to end, and a view puts them side by side.
Pass StackProducts;

}  // namespace tosavk::compiler
