#include "onnx/call.h"

#include "onnx/scope.h"

namespace tosavk::onnx {
namespace {

// So that sums and products of a few sizes cannot overflow.
int64_t Within32Bits(Number number, std::string_view what) {
  if (!(std::abs(number) <= INT32_MAX)) Unsupported("{} holds {:.0f}, which is too large", what, number);
  return static_cast<int64_t>(number);
}

}  // namespace

Call Call::With(Values other_inputs) const {
  return {b, node, scope, opset, floats, converts, use, std::move(other_inputs)};
}

Value Call::operator[](size_t input) const {
  if (!Has(input)) Invalid("its input {} is missing", input);
  return inputs[input];
}

Value Call::Fixed(size_t input) const {
  const Value value = (*this)[input];
  if (!value.known()) {
    Unsupported("its shape depends on data: input {} must be a constant, or follow from shapes",
                input < node.inputs.size() ? Quote(node.inputs[input]) : "");
  }
  return value;
}

Shape Call::Sizes(size_t input) const {
  const Value value = Fixed(input);
  b.Spend(value.count());
  Shape sizes;
  for (int64_t i = 0; i < value.count(); ++i) sizes.push_back(Within32Bits(value.At(i), "a list of sizes"));
  return sizes;
}

int64_t Call::Size(size_t input) const { return Within32Bits(Reshape(Fixed(input), {1}).At(0), "a size"); }

std::optional<Shape> Call::Sizes(std::string_view attribute, size_t input) const {
  if (Has(input)) return Sizes(input);
  return Find(attribute) ? std::optional(Ints(attribute)) : std::nullopt;
}

const Attribute* Call::Find(std::string_view name) const { return scope.Resolve(node.attributes, name); }

int64_t Call::Int(std::string_view name, std::optional<int64_t> otherwise) const {
  const Shape integers = Ints(name, otherwise ? std::optional(Shape{*otherwise}) : std::nullopt);
  if (integers.size() != 1) Invalid("its attribute {} must be one integer", name);
  return integers[0];
}

Number Call::Real(std::string_view name, float otherwise) const {
  const Attribute* attribute = Find(name);
  if (attribute && attribute->reals.size() != 1) Invalid("its attribute {} must be one float", name);
  return attribute ? attribute->reals[0] : otherwise;
}

Shape Call::Ints(std::string_view name, std::optional<Shape> otherwise) const {
  const Attribute* attribute = Find(name);
  if (!attribute && !otherwise) Invalid("its attribute {} is missing", name);
  if (!attribute) return *std::move(otherwise);
  b.Spend(std::ssize(attribute->integers));
  for (const int64_t integer : attribute->integers) Within32Bits(integer, name);
  return attribute->integers;
}

std::string_view Call::Choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const Attribute* attribute = Find(name);
  if (!attribute) return *choices.begin();
  if (attribute->texts.size() != 1) Invalid("its attribute {} must be one string", name);
  const auto* choice = std::ranges::find(choices, attribute->texts[0]);
  if (choice == choices.end()) Unsupported("{} {} is not supported", name, Quote(attribute->texts[0]));
  return *choice;
}

DType Call::Type(std::string_view name, std::optional<DType> otherwise) const {
  const Element element{static_cast<int32_t>(Int(name, otherwise ? std::optional(0) : std::nullopt))};
  if (element == Element{} && otherwise) return *otherwise;
  if (TypeOf(element) == DType::kUnknown) Unsupported("TOSA has no type for {}", Name(element));
  return TypeOf(element);
}

Values Call::Run(std::string_view attribute, const Values& arguments) const {
  const Attribute* found = Find(attribute);
  if (!found || !found->graph) Invalid("its attribute {} must be a graph", attribute);
  return scope.RunNested(node, *found->graph, arguments);
}

Shape Axes(Value x, const Shape& axes) {
  Shape sorted;
  for (const int64_t axis : axes) sorted.push_back(x.Axis(axis));
  std::ranges::sort(sorted);
  Require(std::ranges::adjacent_find(sorted) == sorted.end(), "it names an axis twice");
  return sorted;
}

}  // namespace tosavk::onnx
