// The attributes that convolutions and pools share.
#pragma once

#include "onnx/call.h"

namespace tosavk::onnx::operators {

// With the padding that the node spells out, or none.
Window GivenWindow(const Call& c, const Integers& kernel);

// With `auto_pad` applied, for an input of these spatial sizes.
Window WindowOver(const Call& c, const Integers& kernel, const Shape& sizes);

std::string_view AutoPad(const Call& c);

}  // namespace tosavk::onnx::operators
