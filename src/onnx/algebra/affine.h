// Recognizes the positions that ranges give. With fixed sizes the host has those, and sees that a gather is a
// slice, or that a scatter need not sort.
#pragma once

#include "onnx/algebra/builder.h"

namespace tosavk::onnx {

// Each element is `start`, plus for each axis its position times the step.
struct Affine {
  Size start;
  Shape steps;
};

// Of integers, as far as the operators that gave them show. None in a graph without symbolic sizes.
std::optional<Affine> AffineOf(Value x);

// Whether all its elements in a tensor of this shape are from 0 to `size` - 1.
bool IsInside(const Affine& affine, const Shape& shape, const Size& size);

// As int32, computed from ranges alone.
Value FromAffine(Builder& b, const Affine& affine, const Shape& shape);

}  // namespace tosavk::onnx
