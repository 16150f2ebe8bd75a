// Sequences and optional values, which exist only during the import.
#include "onnx/table.h"

namespace tosavk::onnx::operators {
namespace {

using enum DType;
using enum Flow;
using enum Precision;

Values Items(const Call& c, size_t input = 0) {
  Require(c[input].type() == kUnknown, "it needs a sequence");
  c.b.Spend(std::ssize(c[input].state().items));
  return c[input].state().items;
}

// The last one by default. `spare` is 1 where the place after the last counts too.
int64_t Position(const Call& c, size_t input, const Values& items, int64_t spare = 0) {
  const int64_t size = std::ssize(items), given = c.Has(input) ? c.OneSize(input).Pin() : size - 1 + spare;
  Require(given >= -size && given < size + spare, "the position is outside the sequence");
  return given < 0 ? given + size : given;
}

Value SequenceInsert(const Call& c) {
  Values items = Items(c);
  items.insert(items.begin() + Position(c, 2, items, 1), c[1]);
  return c.b.Sequence(items);
}

Value SequenceErase(const Call& c) {
  Values items = Items(c);
  items.erase(items.begin() + Position(c, 1, items));
  return c.b.Sequence(items);
}

Value SplitToSequence(const Call& c) {
  const int64_t axis = c.Int("axis", 0);
  const Size size = c[0].dim(axis);
  const Shape sizes = c.Has(1) ? c.Sizes(1) : Shape{1};
  const bool is_list = c.Has(1) && c[1].rank() > 0;
  Require(is_list || sizes[0] > 0, "the size of a part must be positive");
  Values items;
  // The number of parts must be the same for the whole class.
  const int64_t parts = is_list ? std::ssize(sizes) : Guarded(CeilDiv(size, sizes[0]));
  Size start = 0;
  for (int64_t part = 0; part < parts; ++part) {
    const Size length = is_list ? sizes[part] : part + 1 < parts ? sizes[0] : size - start;
    const Value item = Slice(c[0], axis, std::exchange(start, start + length), length);
    items.push_back(c.Has(1) || c.Flag("keepdims", true) ? item : Squeeze(item, axis));
  }
  return c.b.Sequence(items);
}

Values SequenceMap(const Call& c) {
  std::vector<Values> outputs(c.outputs());
  for (size_t position = 0, length = Items(c).size(); position < length; ++position) {
    Values arguments = c.inputs;
    for (Value& argument : arguments)
      argument = argument.type() == kUnknown ? argument.state().items.at(position) : argument;
    const Values results = c.Run("body", arguments);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(results.at(i));
  }
  Values sequences;
  for (const Values& items : outputs) sequences.push_back(c.b.Sequence(items));
  return sequences;
}

// clang-format off
constexpr Operator kRows[] = {
    {"ConcatFromSequence", [](const Call& c) { return (c.Flag("new_axis") ? Stack : Concat)(Items(c), c.Int("axis")); }},
    {"Optional", [](const Call& c) { return c.Optional(0); }},
    {"OptionalGetElement", [](const Call& c) { return c[0]; }},
    {"OptionalHasElement", [](const Call& c) { return c.b.Scalar(kBool, c.Has(0)); }},
    {"SequenceAt", [](const Call& c) { return Items(c)[Position(c, 1, Items(c))]; }},
    {"SequenceConstruct", [](const Call& c) { return c.b.Sequence(c.inputs); }},
    {"SequenceEmpty", [](const Call& c) { return c.b.Sequence({}); }},
    {"SequenceErase", SequenceErase},
    {"SequenceInsert", SequenceInsert},
    {"SequenceLength", [](const Call& c) { return c.b.Scalar(kInt64, Items(c).size()); }},
    {"SequenceMap", SequenceMap, kAsGiven, kOther, {}, Role::kTyped},
    {"SplitToSequence", SplitToSequence},
};
// clang-format on

}  // namespace

Rows Sequences() { return kRows; }

}  // namespace tosavk::onnx::operators
