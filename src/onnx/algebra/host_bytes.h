// The elements of a known tensor, for whatever looks at them on the host.
#pragma once

#include "onnx/algebra/value.h"

namespace tosavk::onnx {

// Those in a mapped file are read, once, since the mapping must not be touched.
std::span<const std::byte> HostBytes(Value x);

}  // namespace tosavk::onnx
