#include "onnx/call.h"

#include "onnx/scope.h"

namespace tosavk::onnx {
namespace {

// So that sums and products of a few sizes cannot overflow.
Size Within32Bits(const Number& number, std::string_view what) {
  const Size size = number.ToSize();
  if (number.IsNan() || size < -INT32_MAX || size > INT32_MAX)
    Unsupported("{} holds {}, which is too large", what, number);
  return size;
}

}  // namespace

Call Call::With(Values other_inputs) const {
  return {b, node, scope, opset, floats, converts, use, std::move(other_inputs)};
}

Value Call::operator[](size_t input) const {
  if (!Has(input)) Invalid("its input {} is missing", input);
  return inputs[input];
}

Value Call::OnHost(size_t input) const {
  const Value given = (*this)[input], value = given.on_host() ? given : scope.Pinned(given);
  if (value.on_host()) return value;
  AskFor(input,
         {ErrorCode::kUnsupported,
          Format("its shape depends on data: input {} is not a constant, and does not follow from shapes",
                 Quote(node.inputs.at(input)))});
}

void Call::AskFor(size_t input, Error why) const {
  const Value x = (*this)[input];
  if (x.on_host() || x.type() == DType::kUnknown || x.count() > kMaxReadBack) throw Refusal{std::move(why)};
  throw Deferral{{std::move(why)}, ReadBack{node.inputs.at(input)}};
}

Values Call::Resume(const Operator& row, Values values) const {
  if (values[0].on_host()) return row.lower(With(std::move(values)));
  throw Deferral{{{ErrorCode::kUnsupported, "its shape depends on data"}},
                 onnx::Resume{&row, std::move(values)}};
}

Value Call::Fixed(size_t input) const { return scope.Pinned(OnHost(input)); }

Shape Call::Sizes(size_t input) const {
  const Value value = OnHost(input);
  b.Spend(value.count().Pin());
  Shape sizes;
  for (int64_t i = 0; i < value.count(); ++i) sizes.push_back(Within32Bits(value.At(i), "a list of sizes"));
  return sizes;
}

Size Call::OneSize(size_t input) const { return Within32Bits(Reshape(OnHost(input), {1}).At(0), "a size"); }

std::optional<Shape> Call::Sizes(std::string_view attribute, size_t input) const {
  if (Has(input)) return Sizes(input);
  return Find(attribute) ? std::optional(SizesOf(Ints(attribute))) : std::nullopt;
}

const Attribute* Call::Find(std::string_view name) const { return scope.Resolve(node.attributes, name); }

int64_t Call::Int(std::string_view name, std::optional<int64_t> otherwise) const {
  const Integers integers = Ints(name, otherwise ? std::optional(Integers{*otherwise}) : std::nullopt);
  if (integers.size() != 1) Invalid("its attribute {} must be one integer", name);
  return integers[0];
}

double Call::Real(std::string_view name, float otherwise) const {
  const Attribute* attribute = Find(name);
  if (attribute && attribute->reals.size() != 1) Invalid("its attribute {} must be one float", name);
  return attribute ? attribute->reals[0] : otherwise;
}

Integers Call::Ints(std::string_view name, std::optional<Integers> otherwise) const {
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

Integers Axes(Value x, const Integers& axes) {
  Integers sorted;
  for (const int64_t axis : axes) sorted.push_back(x.Axis(axis));
  std::ranges::sort(sorted);
  Require(std::ranges::adjacent_find(sorted) == sorted.end(), "it names an axis twice");
  return sorted;
}

}  // namespace tosavk::onnx
