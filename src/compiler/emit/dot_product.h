// The sum of a run of terms, as the name of a float.
#pragma once

#include "compiler/emit/hook.h"

namespace tosavk::compiler {

std::string SumOf(Code& code, std::span<const Scalar> terms);

// Of the two operands of the reduction `product`, at `elements`. If the second is a quantized weight whose
// elements share a scale or an offset, those are applied once, to the sum of the codes' products.
std::string DotProduct(Hook& hook, const Program& program, NodeId product, const Elements& elements);

}  // namespace tosavk::compiler
