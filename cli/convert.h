// Between NumPy's arrays and the bytes of a tensor.
#pragma once

#include "cli/failure.h"
#include "cli/npy.h"
#include "tosavk/session.h"

namespace tosavk::cli {

enum class Conversion : uint8_t {
  kNarrowTo32,  // From float64 and int64 only, with a note.
  kLossless,    // From any type: Arm's test cases hold narrow types in wider ones.
};

size_t Count(const std::vector<int64_t>& shape);

Outcome<HostTensor> ToTensor(Array array, const TensorInfo& input, Conversion conversion);

Array ToArray(const HostTensor& tensor);

// Raw bytes, and unsigned integers of the same width, are read as the bits of `raw_type`.
Outcome<std::vector<double>> Numbers(const Array& array, DType raw_type);

// The first `count` elements.
std::vector<double> Numbers(const HostTensor& tensor, size_t count);

}  // namespace tosavk::cli
