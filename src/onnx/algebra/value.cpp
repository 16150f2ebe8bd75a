#include "onnx/algebra/value.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "onnx/algebra/builder.h"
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
int64_t Value::count() const { return state().count; }
bool Value::known() const { return state().known; }

const Shape& Value::shape() const {
  if (type() == DType::kUnknown) Invalid("it needs a tensor, but has a sequence");
  return state_->shape;
}

int64_t Value::Axis(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) Invalid("{} has no axis {}", Describe(), axis);
  return axis < 0 ? axis + rank() : axis;
}

int64_t Value::dim(int64_t axis) const { return shape()[Axis(axis)]; }

Number Value::At(int64_t index) const {
  if (!known() || index < 0 || index >= count()) Invalid("{} has no constant element {}", Describe(), index);
  return Load(type(), &state_->data.bytes[index * ElementBytes(type())]);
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
  return std::ldexp(1.0L, static_cast<int>(StorageBits(type)) - (IsUnsigned(type) ? 0 : 1)) - 1;
}

Number Largest(DType type) {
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
    default: return tosa::Decode(type, tosa::ElementBits(type, {element, ElementBytes(type)}, 0));
  }
}

void Store(DType type, Number number, std::byte* element) {
  uint64_t bits = 0;
  if (type == DType::kFp32) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(number));  // A double between would round twice.
  } else if (!IsInteger(type)) {
    bits = tosa::Encode(type, static_cast<double>(number));
  } else if (std::abs(number) < 0x1p100L) {
    bits = static_cast<uint64_t>(static_cast<__int128>(number));
    if (StorageBits(type) == 4) bits = type == DType::kInt4 ? ((bits & 0xf) ^ 8) - 8 : bits & 0xf;
  }
  std::memcpy(element, &bits, ElementBytes(type));
}

int64_t Product(const Shape& shape, int64_t begin, int64_t end) {
  return tosa::Count(Part(shape, begin, end));
}

Shape Part(const Shape& shape, int64_t begin, int64_t end) {
  end = std::clamp<int64_t>(end, 0, std::ssize(shape));
  return {shape.begin() + std::clamp<int64_t>(begin, 0, end), shape.begin() + end};
}

Shape Join(std::initializer_list<Shape> parts) {
  Shape whole;
  for (const Shape& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

Shape With(Shape shape, int64_t axis, int64_t size) {
  shape.at(axis) = size;
  return shape;
}

Shape Between(int64_t begin, int64_t end) {
  Shape numbers(std::max<int64_t>(end - begin, 0));
  std::iota(numbers.begin(), numbers.end(), begin);
  return numbers;
}

}  // namespace tosavk::onnx
