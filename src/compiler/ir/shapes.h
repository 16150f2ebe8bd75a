// The extents of reductions and products.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "base/arithmetic.h"
#include "compiler/ir/kernel_config.h"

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
  int64_t splits = 1;     // So many neighbouring batches are the parts of one longer sum.
  bool narrowed = false;  // An fp32 result that is rounded to a narrow type at once. See rewrite/coarsen.cpp.
  bool packable = false;  // b is a constant that may be stored in any order.
  // The tiling that the operands have been laid out for, once they have. See weights/packing.h.
  std::optional<Tiling> tiling;
  int64_t interleaved = 0;  // If b is packed: the matrices whose columns are dealt out together.
  auto operator<=>(const Contraction&) const = default;

  // Whether TOSA's bound for it is that of fp32.
  bool IsFine() const { return result == DType::kFp32 && !narrowed; }
  // The rows and terms of b, with its padding if it is packed.
  int64_t StoredN() const { return interleaved == 0 ? n : RoundUp(n, interleaved * tiling->matrix.n); }
  int64_t StoredK() const { return interleaved == 0 ? k : RoundUp<int64_t>(k, tiling->k); }
};

// The rows of a softmax that become zeros.
enum class Blanks : uint8_t {
  kNone,
  kMasked,      // Those whose scores are all -inf.
  kNotNumbers,  // Any that would be NaN.
};

}  // namespace tosavk::compiler
