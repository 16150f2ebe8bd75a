#include "onnx/state.h"

#include "onnx/algebra/host_bytes.h"
#include "onnx/algebra/words.h"

namespace tosavk::onnx {
namespace {

using enum DType;

constexpr int64_t kBytesInWord = 4;

void MoveToEnd(std::vector<Declaration>& list, size_t moved, const std::string& name, std::string_view role) {
  const auto end = list.end() - static_cast<ptrdiff_t>(moved);
  const auto found = std::ranges::find(list.begin(), end, name, &Declaration::name);
  if (found == end)
    throw Refusal{
        {ErrorCode::kIncompatible, Format("the model has no {} {} for its state", role, Quote(name))}};
  std::rotate(found, found + 1, list.end());
}

void FixShape(Declaration& input, const Integers& shape) {
  const auto fits = [](int64_t declared, int64_t given) {
    return given > 0 && (declared == given || declared == kOpenSize);
  };
  if (!std::ranges::equal(input.shape.value_or(shape), shape, fits)) {
    throw Refusal{{ErrorCode::kIncompatible, Format("the variable {} cannot have the shape {}",
                                                    Quote(input.name), tosa::ShapeText(SizesOf(shape)))}};
  }
  input.shape = shape;
}

// Wider integers are held as the bytes of their words, the lowest first.
bool IsHeldAsBytes(DType type) { return !IsFloat(type) && type != kBool && type != kInt8; }

int64_t WordsIn(DType type) { return Is64Bit(type) ? 2 : 1; }

Value FromBytes(Value bytes, DType type) {
  Value word = Cast(Pick(bytes, 1, kBytesInWord - 1), kInt32);
  for (int64_t i = kBytesInWord - 1; i-- > 0;) word = word * 256 | (Cast(Pick(bytes, 1, i), kInt32) & 255);
  return Is64Bit(type) ? FromPairs(Reshape(word, {word.count() / 2, 2}), type) : Cast(word, type);
}

Value ToBytes(Value x) {
  const Value words =
      Reshape(Is64Bit(x.type()) ? ToPairs(x) : Cast(x, kInt32), {x.count() * WordsIn(x.type())});
  Values bytes;
  for (int64_t i = 0; i < kBytesInWord; ++i)
    bytes.push_back(Cast(Apply(Op::kLogicalRightShift, words, 8 * i), kInt8));
  return Stack(bytes, 1);
}

// As the variable holds it.
Blob InitialBytes(Value x, DType held) {
  if (x.type() == held || Is64Bit(x.type())) return {HostBytes(x), x.state().data.owner};
  const DType type = IsHeldAsBytes(x.type()) ? kInt32 : held;
  const size_t width = ElementBytes(type);
  std::vector<std::byte> bytes(x.count().Pin() * width);
  for (int64_t i = 0; i < x.count(); ++i) {
    const Number number = x.At(i), most = IsFloat(type) ? Largest(type) : Highest(x.type());
    if (std::isfinite(number.Real()) && (number > most || number < -most - 1))
      Unsupported("a variable starts at {}, which does not fit in {}", number, Name(type));
    Store(type, number, &bytes[i * width]);
  }
  return Blob::Own(std::move(bytes));
}

}  // namespace

void MoveStateToEnd(File& file, std::span<const StateLink> links, std::span<const NamedShape> shapes) {
  for (size_t moved = 0; const StateLink& link : links) {
    const auto optional = std::ranges::find(file.optional_inputs, link.input, &Declaration::name);
    if (optional != file.optional_inputs.end()) {
      file.graph.inputs.insert(file.graph.inputs.begin(), std::move(*optional));
      file.optional_inputs.erase(optional);
    }
    MoveToEnd(file.graph.inputs, moved, link.input, "input");
    MoveToEnd(file.graph.outputs, moved++, link.output, "output");
    if (const auto given = std::ranges::find(shapes, link.input, &NamedShape::name); given != shapes.end())
      FixShape(file.graph.inputs.back(), given->shape);
  }
}

StateVariable::StateVariable(Builder& b, const File& file, const Declaration& input, DType floats)
    : name_(input.name) {
  const DType type = TypeOf(input.element);
  if (!input.shape || std::ranges::contains(*input.shape, kOpenSize) ||
      CheckedCount(SizesOf(*input.shape)) == 0)
    Unsupported("the variable {} needs a fixed shape that is not empty", Quote(name_));
  const Shape shape = SizesOf(*input.shape);
  const bool is_half = type == kFp16 || (type == kFp32 && floats == kFp16);
  held_ = !IsFloat(type) ? kInt8 : is_half ? kFp16 : kFp32;

  Blob initial;
  const auto given = std::ranges::find(file.graph.initializers, name_, &Tensor::name);
  if (given != file.graph.initializers.end()) {
    if (given->element != input.element || given->shape != *input.shape)
      Invalid("the default value of {} is not of its type and shape", Quote(name_));
    initial = InitialBytes(b.Known(*given), held_);
  }
  index_ = b.AddVariable(name_, held_,
                         IsHeldAsBytes(type) ? Shape{Product(shape) * WordsIn(type), kBytesInWord} : shape,
                         initial);
  value_ = b.ReadVariable(index_);
  if (IsHeldAsBytes(type)) value_ = Reshape(FromBytes(value_, type), shape);
  if (type != kFp32) value_ = Cast(value_, type);
}

Value StateVariable::Held(Value x) const {
  return IsHeldAsBytes(value_.type()) ? ToBytes(x) : Cast(x, held_);
}

void StateVariable::Write(Value next) const {
  const bool agrees = next.type() == value_.type() || (IsFloat(next.type()) && IsFloat(value_.type()));
  if (!agrees || next.shape() != value_.shape())
    Unsupported("the variable {} is {}, and cannot become {}", Quote(name_), value_.Describe(),
                next.Describe());
  if (!next.Is(value_)) next.builder().WriteVariable(index_, Held(next));
}

}  // namespace tosavk::onnx
