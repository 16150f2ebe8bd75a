#include "onnx/algebra/value.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "onnx/algebra/builder.h"
#include "onnx/algebra/host_bytes.h"
#include "tosa/elements.h"

namespace tosavk::onnx {
namespace {

template <typename T>
T Read(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

}  // namespace

const Value::State& Value::state() const {
  if (!state_) Invalid("a value that it needs is left out");
  return *state_;
}

Builder& Value::builder() const { return *state().builder; }
DType Value::type() const { return state().type; }
int64_t Value::rank() const { return std::ssize(shape()); }
Size Value::count() const { return state().count; }
bool Value::known() const { return state().known; }
bool Value::symbolic() const { return state().elements != nullptr; }

const Shape& Value::shape() const {
  if (type() == DType::kUnknown) Invalid("it needs a tensor, but has a sequence");
  return state_->shape;
}

int64_t Value::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) Invalid("{} has no axis {}", Describe(), axis);
  return axis < 0 ? axis + rank() : axis;
}

Size Value::dim(int64_t axis) const { return shape()[Axis(axis)]; }

Number Value::At(int64_t index) const {
  if (!on_host() || index < 0 || index >= count())
    Invalid("{} has no constant element {}", Describe(), index);
  if (symbolic()) return (*state_->elements)[index];
  return Load(type(), &HostBytes(*this)[index * ElementBytes(type())]);
}

bool Value::IsAll(Number number) const {
  int64_t same = 0;
  while (known() && same < count() && At(same) == number) ++same;
  builder().Spend(same);
  return same == count();
}

std::string Value::Describe() const { return Format("{} {}", Name(type()), tosa::ShapeText(shape())); }

bool IsInteger(DType type) { return !IsFloat(type) && type != DType::kBool && type != DType::kUnknown; }

bool IsHalf(DType type) { return type == DType::kFp16 || type == DType::kBf16; }

Number Lowest(DType type) {
  if (IsFloat(type)) return -kInfinity;
  return type == DType::kBool || IsUnsigned(type) ? 0 : -Highest(type) - 1;
}

Number Highest(DType type) {
  if (IsFloat(type)) return kInfinity;
  if (type == DType::kBool) return 1;
  return (Integer{1} << (StorageBits(type) - (IsUnsigned(type) ? 0 : 1))) - 1;
}

double Largest(DType type) {
  if (type == DType::kFp64) return std::numeric_limits<double>::max();
  return tosa::Decode(type, tosa::Encode(type, std::numeric_limits<double>::infinity()) - 1);
}

Number Load(DType type, const std::byte* element) {
  switch (type) {
    case DType::kFp32: return Read<float>(element);
    case DType::kShape:
    case DType::kInt64: return Read<int64_t>(element);
    case DType::kInt32: return Read<int32_t>(element);
    case DType::kUint64: return Read<uint64_t>(element);
    case DType::kInt4: return Read<int8_t>(element);
    default:
      const Number number = tosa::Decode(type, tosa::ElementBits(type, {element, ElementBytes(type)}, 0));
      return IsFloat(type) ? number : number.Whole();
  }
}

void Store(DType type, Number number, std::byte* element) {
  uint64_t bits = 0;
  if (type == DType::kFp32) {
    // A double would round a long integer a first time.
    const double real = number.Real();
    const bool is_long = std::abs(real) > 0x1p53 && std::abs(real) <= 0x1p64;
    bits = std::bit_cast<uint32_t>(is_long ? static_cast<float>(number.Whole()) : static_cast<float>(real));
  } else if (!IsInteger(type)) {
    bits = tosa::Encode(type, number.Real());
  } else {
    bits = static_cast<uint64_t>(number.Whole());
    if (StorageBits(type) == 4) bits = type == DType::kInt4 ? ((bits & 0xf) ^ 8) - 8 : bits & 0xf;
  }
  std::memcpy(element, &bits, ElementBytes(type));
}

}  // namespace tosavk::onnx
