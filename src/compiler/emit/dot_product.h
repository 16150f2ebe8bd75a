// The sum of a run of terms, as the name of a float.
#pragma once

#include "compiler/emit/hook.h"

namespace tosavk::compiler {

std::string SumOf(Code& code, std::span<const Scalar> terms);

// Whether the second operand of the reduction `product` is a quantized weight whose scales and offsets are
// applied once, to the sum of the codes' products. That takes infinities from each other.
bool FactorsScales(Hook& hook, const Program& program, NodeId product);

// Of the two operands of `product`, at `elements`.
std::string DotProduct(Hook& hook, const Program& program, NodeId product, const Elements& elements);

}  // namespace tosavk::compiler
