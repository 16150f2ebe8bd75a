// NumPy's .npy files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tosavk/error.h"

namespace tosavk::cli {

// Row-major and little-endian, however its file had it.
struct Array {
  char kind = 'f';  // NumPy's: b, i, u, f, or V for the types of ml_dtypes.
  size_t item_bytes = 4;
  std::vector<int64_t> shape;
  std::vector<std::byte> data;
};

// "float64[2,3]".
std::string FormatType(const Array& array);

Result<Array> ParseNpy(std::string_view file);
std::string WriteNpy(const Array& array);
// Whether `WriteNpy` wrote the file that starts so.
bool IsOwnNpy(std::string_view head);

}  // namespace tosavk::cli
