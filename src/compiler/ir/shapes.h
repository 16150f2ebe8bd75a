// The extents of reductions and products.
#pragma once

#include <compare>
#include <cstdint>

#include "tosavk/dtype.h"

namespace tosavk::compiler {

// A flat tensor seen as [outer, length, inner].
struct Domain {
  int64_t outer = 1, length = 1, inner = 1;
  auto operator<=>(const Domain&) const = default;
};

struct Contraction {
  int64_t batch = 1, m = 1, n = 1, k = 1;
  DType operand = DType::kUnknown;  // Of a. That of b is the same, or int8 beside int16.
  DType result = DType::kUnknown;
  // The operand is laid out as [batch, k, m] or [batch, k, n].
  bool a_transposed = false, b_transposed = false;
  int64_t splits = 1;  // So many neighbouring batches are the parts of one longer sum.
  auto operator<=>(const Contraction&) const = default;
};

}  // namespace tosavk::compiler
