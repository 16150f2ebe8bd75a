// What the function of one operator sees of its node.
#pragma once

#include "onnx/algebra/functions.h"
#include "onnx/deferral.h"
#include "onnx/uses.h"

namespace tosavk::onnx {

class Scope;

class Call {
 public:
  Builder& b;
  const Node& node;
  const Scope& scope;  // Like the node, it lasts as long as the import, so a call may be kept.
  int64_t opset;
  // FP16 or BF16 if the node is narrow, and otherwise FP32.
  DType floats;
  bool converts;  // Whether the file has FP32 where we have `floats`.
  Use use;        // Of its results.
  Values inputs;

  Call With(Values other_inputs) const;

  bool Has(size_t input) const { return input < inputs.size() && inputs[input]; }
  Value operator[](size_t input) const;
  // Nothing if it is left out.
  Value Optional(size_t input) const { return Has(input) ? inputs[input] : Value(); }
  size_t outputs() const { return node.outputs.size(); }
  bool Wants(size_t output) const { return output < outputs() && !node.outputs[output].empty(); }

  // Inputs that fix a shape, and so must be on the host. One that the graph computes from sizes is pinned,
  // and one that depends on data ends the stage.
  Value OnHost(size_t input) const;
  // Likewise, and known, so its sizes are pinned.
  Value Fixed(size_t input) const;
  // These refuse what is past 32 bits.
  Shape Sizes(size_t input) const;
  Size OneSize(size_t input) const;
  // A list that was an attribute until it became an input, if either is there.
  std::optional<Shape> Sizes(std::string_view attribute, size_t input) const;

  // Ends the stage, so that the host knows an input in the next. `why` is the refusal where that cannot be.
  [[noreturn]] void AskFor(size_t input, Error why) const;
  // The results of `row` on `values`, of which the host must know the first. So it may end the stage.
  Values Resume(const Operator& row, Values values) const;

  // Attributes. Without a default, a missing one is refused.
  const Attribute* Find(std::string_view name) const;
  int64_t Int(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool Flag(std::string_view name, bool otherwise = false) const { return Int(name, otherwise) != 0; }
  double Real(std::string_view name, float otherwise) const;
  Integers Ints(std::string_view name, std::optional<Integers> otherwise = {}) const;
  // One of `choices`, the first by default.
  std::string_view Choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  DType Type(std::string_view name, std::optional<DType> otherwise = {}) const;

  // The outputs of the graph in an attribute.
  Values Run(std::string_view attribute, const Values& arguments) const;
};

// Sorted, from zero, and with none twice.
Integers Axes(Value x, const Integers& axes);

}  // namespace tosavk::onnx
