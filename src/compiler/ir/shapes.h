// The extents of reductions and products.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <tuple>

#include "base/size.h"
#include "compiler/ir/kernel_config.h"

namespace tosavk::compiler {

// Each comes in two forms. The IR's has sizes that may be symbolic, and the cost model's has plain numbers.
// Comparing either records no guard: they are equal if their sizes are the `Same`.

// A flat tensor seen as [outer, length, inner].
template <typename Number>
struct BasicDomain {
  Number outer = 1, length = 1, inner = 1;

  bool operator==(const BasicDomain& other) const {
    return Same(outer, other.outer) && Same(length, other.length) && Same(inner, other.inner);
  }
  Size Count() const { return Product({outer, length, inner}); }
};
using Domain = BasicDomain<Size>;
using FixedDomain = BasicDomain<int64_t>;

template <typename Number>
struct BasicContraction {
  Number batch = 1, m = 1, n = 1, k = 1;
  DType operand = DType::kUnknown;  // Of a. That of b is the same, or int8 beside int16.
  DType result = DType::kUnknown;
  // The operand is laid out as [batch, k, m] or [batch, k, n].
  bool a_transposed = false, b_transposed = false;
  int64_t splits = 1;     // So many neighbouring batches are the parts of one longer sum.
  bool narrowed = false;  // An fp32 result that is rounded to a narrow type at once. See rewrite/coarsen.cpp.
  bool packable = false;  // b is a constant that may be stored in any order.
  // Other classes of shapes read that constant too, so the order may depend on nothing but its own sizes.
  bool has_one_order = false;
  // The tiling that the operands have been laid out for, once they have. See weights/packing.h.
  std::optional<Tiling> tiling;
  int64_t interleaved = 0;  // If b is packed: the matrices whose columns are dealt out together.

  auto Key() const {
    return std::tuple(Size(batch).id(), Size(m).id(), Size(n).id(), Size(k).id(), operand, result,
                      a_transposed, b_transposed, splits, narrowed, packable, has_one_order, tiling,
                      interleaved);
  }
  bool operator==(const BasicContraction& other) const { return Key() == other.Key(); }
  auto operator<=>(const BasicContraction& other) const { return Key() <=> other.Key(); }

  // Whether TOSA's bound for it is that of fp32.
  bool IsFine() const { return result == DType::kFp32 && !narrowed; }
  // The rows and terms of b, with its padding if it is packed.
  Number StoredN() const { return interleaved == 0 ? n : RoundUp(n, interleaved * tiling->matrix.n); }
  Number StoredK() const { return interleaved == 0 ? k : RoundUp(k, tiling->k); }
};
using Contraction = BasicContraction<Size>;
using FixedContraction = BasicContraction<int64_t>;

// The most terms that a sum may have, over a class of shapes. No operand has more elements.
inline int64_t LongestOf(const Size& length) {
  return length.IsFixed() ? length.Pin() : std::clamp<int64_t>(length.Most(), 1, INT32_MAX);
}

// The rows of a softmax that become zeros.
enum class Blanks : uint8_t {
  kNone,
  kMasked,      // Those whose scores are all -inf.
  kNotNumbers,  // Any that would be NaN.
};

}  // namespace tosavk::compiler
