// What an ONNX name stands for during an import.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "onnx/algebra/number.h"
#include "onnx/algebra/shapes.h"
#include "onnx/refusal.h"
#include "tosa/host_types.h"

namespace tosavk::onnx {

// The numbers from `low` to `high`, both included. Neither is symbolic.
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
// for every empty one. A short one is *symbolic* if the host has them, but some depend on dynamic dimensions.
// Either kind is *on the host*, and has a fixed count. The TOSA graph computes all others. Its type is
// ONNX's. Valid while its builder is.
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
  Size count() const;
  // A negative axis counts from the end. One that does not exist is refused.
  int64_t Axis(int64_t axis) const;
  Size dim(int64_t axis) const;

  bool known() const;
  bool symbolic() const;
  bool on_host() const { return known() || symbolic(); }
  // Needs a value on the host.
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
  Size count;
  bool known = false;
  DType stands_for = DType::kUnknown;  // For precision.h.
  Value guard;                         // For guards.h.
  Value radicand;                      // For division.h: what it is the square root of.
  Blob data;
  std::shared_ptr<const std::vector<Number>> elements;  // Of a symbolic one, in place of `data`.
  tosa::ValueId id = 0;  // If it is not on the host. Its shape may differ: RESHAPE is emitted on use.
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
double Largest(DType type);

Number Load(DType type, const std::byte* element);
// Floats round to nearest. Integers drop the fraction, and wrap.
void Store(DType type, Number number, std::byte* element);

}  // namespace tosavk::onnx
