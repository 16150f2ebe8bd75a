// What an ONNX name stands for during an import.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "onnx/file/file.h"
#include "onnx/refusal.h"
#include "tosa/host_types.h"

namespace tosavk::onnx {

// Holds any element exactly.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);
inline constexpr Number kInfinity = std::numeric_limits<Number>::infinity();
inline constexpr Number kNan = std::numeric_limits<Number>::quiet_NaN();

// The numbers from `low` to `high`, both included.
struct Interval {
  Number low, high;

  bool Contains(Interval other) const { return low <= other.low && other.high <= high; }
  Interval Hull(Interval other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
  // The greatest magnitude.
  Number Peak() const { return std::max(-low, high); }
};

class Builder;
struct Quantized;

// A tensor, a sequence of tensors, or nothing. A tensor is *known* if the host has its elements, as it has
// for every empty one; otherwise the TOSA graph computes it. Its type is ONNX's. Valid while its builder is.
class Value {
 public:
  struct State;

  Value() = default;
  explicit Value(const State* state) : state_(state) {}

  explicit operator bool() const { return state_ != nullptr; }
  bool Is(Value other) const { return state_ == other.state_; }

  const State& state() const;
  Builder& builder() const;
  DType type() const;
  const Shape& shape() const;
  int64_t rank() const;
  int64_t count() const;
  // A negative axis counts from the end. One that does not exist is refused.
  int64_t Axis(int64_t axis) const;
  int64_t dim(int64_t axis) const;

  bool known() const;
  // Needs a known value.
  Number At(int64_t index) const;
  // False if it is not known.
  bool IsAll(Number number) const;

  // "fp32 [1, 3]".
  std::string Describe() const;

 private:
  const State* state_ = nullptr;
};

using Values = std::vector<Value>;

struct Value::State {
  Builder* builder = nullptr;
  DType type = DType::kUnknown;  // kUnknown for a sequence.
  Shape shape;
  int64_t count = 0;
  bool known = false;
  DType stands_for = DType::kUnknown;  // For precision.h.
  Value guard;                         // For guards.h.
  Value radicand;                      // For division.h: what it is the square root of.
  Blob data;
  tosa::ValueId id = 0;  // If it is not known. Its shape may differ: RESHAPE is emitted on use.
  std::shared_ptr<const Quantized> quantized;
  Values items;
  mutable std::optional<Interval> bounds;  // For interval.h, which finds those of known elements on demand.
  Value low_word, high_word;               // For words.h, in place of `id`.
};

bool IsInteger(DType type);
using tosa::Is64Bit;
// FP16 or BF16.
bool IsHalf(DType type);
// Infinities for a float.
Number Lowest(DType type);
Number Highest(DType type);
// The largest finite value of a float.
Number Largest(DType type);

Number Load(DType type, const std::byte* element);
// Floats round to nearest. Integers drop the fraction, and wrap.
void Store(DType type, Number number, std::byte* element);

// The product of the sizes from `begin` up to `end`.
int64_t Product(const Shape& shape, int64_t begin = 0, int64_t end = INT64_MAX);
Shape Part(const Shape& shape, int64_t begin, int64_t end = INT64_MAX);
Shape Join(std::initializer_list<Shape> parts);
// `shape`, with another size on one axis.
Shape With(Shape shape, int64_t axis, int64_t size);
// `begin`, `begin` + 1, and so on up to `end`.
Shape Between(int64_t begin, int64_t end);

}  // namespace tosavk::onnx
