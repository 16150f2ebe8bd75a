// Between NumPy's arrays and the library's.
#pragma once

#include "cli/failure.h"
#include "cli/npy.h"
#include "tosavk/session.h"

namespace tosavk::cli {

// The array as the library sees it, if the port takes it. Raw bytes, and in a lossless conversion unsigned
// integers, are the bits of the port's type if they are as wide.
Outcome<ArrayView> ViewFor(const Array& array, const Port& input, Conversion conversion);

Array ToArray(const HostTensor& tensor);

// Raw bytes, and unsigned integers of the same width, are read as the bits of `raw_type`.
Outcome<HostTensor> ToTensor(Array array, DType raw_type);

// Integers are exact, and floats have so many digits.
std::string FormatElement(const HostTensor& tensor, size_t index, int digits);

}  // namespace tosavk::cli
