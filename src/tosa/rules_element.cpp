// The rules of the operators that work element by element, and of the reductions.
#include "tosa/check.h"
#include "tosa/elements.h"

namespace tosavk::tosa::rules {
namespace {

void CheckRescaleZeroPoint(OpCheck& c, size_t index, bool is_unsigned) {
  const DType type = c.In(index).type;
  const double zero_point = c.Scalar(index).value_or(0);
  if (type == DType::kInt8 || zero_point == 0) return;
  if (type != DType::kInt16 || !is_unsigned) {
    c.Invalid("{} is {}, but only int8 and unsigned int16 have a zero point other than 0", c.Input(index),
              zero_point);
  } else if (zero_point != INT16_MIN) {
    c.Invalid("{} must be 0 or 32768", c.Input(index));
  }
}

// Equal sizes come before one that merely happens to be 1, which would split their class there.
std::optional<Size> BroadcastSize(const Size& a, const Size& b) {
  if (Same(a, 1)) return b;
  if (Same(b, 1) || a == b || b == 1) return a;
  return a == 1 ? std::optional(b) : std::nullopt;
}

}  // namespace

// Over the operands that are data. One alone gives its own shape.
std::optional<Shape> Broadcast(OpCheck& c) {
  const std::span<const Operand> operands = Info(c.op()).inputs;
  Shape shape = c.Dims(0);
  for (size_t i = 1; i < operands.size() && operands[i].role == Role::kData; ++i) {
    const Shape& other = c.Dims(i);
    if (other.size() != shape.size()) return c.Invalid("{} must have the rank of {}", c.Input(i), c.Input(0));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<Size> size = BroadcastSize(shape[axis], other[axis]);
      if (!size)
        return c.Invalid("axis {} of {} must be 1 or {} to broadcast", axis, c.Input(i), shape[axis]);
      shape[axis] = *size;
    }
  }
  return shape;
}

std::optional<Shape> Clamp(OpCheck& c) {
  const DType type = c.In(0).type;
  const double min = Decode(type, c.attributes.min_bits), max = Decode(type, c.attributes.max_bits);
  if (!(min <= max)) c.Invalid("min_val {} must be at most max_val {}, and neither may be NaN", min, max);
  return c.Dims(0);
}

std::optional<Shape> Table(OpCheck& c) {
  const int64_t entries = c.In(0).type == DType::kInt16 ? 513 : 256;
  if (c.Dims(1)[0] != entries) c.Invalid("{} must have {} entries", c.Input(1), entries);
  return c.Dims(0);
}

std::optional<Shape> Rescale(OpCheck& c) {
  const Attributes& a = c.attributes;
  const Shape& shape = c.Dims(0);
  CheckRescaleZeroPoint(c, 3, a.input_unsigned);
  CheckRescaleZeroPoint(c, 4, a.output_unsigned);
  if (a.scale32 && c.In(0).type == DType::kInt48) c.Invalid("scale32 must be false for {}", c.Input(0));
  if (a.rounding_mode == RoundingMode::kDouble) {
    c.Need(kExtDoubleRound, "DOUBLE_ROUND");
    if (!a.scale32) c.Invalid("DOUBLE_ROUND needs scale32");
  } else if (a.rounding_mode == RoundingMode::kInexact) {
    c.Need(kExtInexactRound, "INEXACT_ROUND");
  } else if (a.rounding_mode != RoundingMode::kSingle) {
    c.Invalid("rounding_mode must be SINGLE_ROUND, INEXACT_ROUND or DOUBLE_ROUND");
  }
  if (a.input_unsigned && a.output_unsigned) c.Invalid("input and output cannot both be unsigned");
  if ((a.input_unsigned || a.output_unsigned) &&
      (StorageBits(c.In(0).type) > 16 || StorageBits(c.Out().type) > 16)) {
    c.Invalid("unsigned values convert only between int8 and int16, not from {} to {}", c.Input(0),
              Name(c.Out().type));
  }
  if (a.per_channel && shape.empty()) return c.Invalid("per_channel needs {} to have an axis", c.Input(0));
  const Size channels = a.per_channel ? shape.back() : 1;
  for (const size_t index : {1, 2}) {
    if (c.Dims(index)[0] != channels) c.Invalid("{} must have {} element(s)", c.Input(index), channels);
  }
  return shape;
}

std::optional<Shape> Reduce(OpCheck& c) {
  if (!CheckAxis(c)) return std::nullopt;
  Shape shape = c.Dims(0);
  shape[c.attributes.axis] = 1;
  return shape;
}

}  // namespace tosavk::tosa::rules
