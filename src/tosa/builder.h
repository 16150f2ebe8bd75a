// Graphs for tests and benchmarks, a line to an operator:
//
//   Builder b;
//   const ValueId x = b.Input(DType::kFp16, {1, 8, 8, 4});
//   const ValueId y = b(Op::kConv2d, {x, b.Random(DType::kFp16, {16, 3, 3, 4})}, {.pad = {1, 1, 1, 1}});
//   const Graph graph = b.Finish({b.Clamp(y, 0, 6)});
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tosa/graph.h"

namespace tosavk::tosa {

// Checks nothing: a graph that breaks a rule is built all the same, for `Verify` to refuse.
class Builder {
 public:
  using Values = std::vector<ValueId>;
  using Body = std::function<Values(const Values&)>;

  Builder() : Builder(nullptr) {}
  // For a graph whose sizes may be symbolic.
  explicit Builder(std::shared_ptr<ShapeEnv> env);

  ValueId Input(DType type, Shape shape, std::string name = {});

  // A single number fills the tensor, whose shape may then be symbolic.
  ValueId Constant(DType type, Shape shape, const std::vector<double>& numbers);
  ValueId Bytes(DType type, Shape shape, std::vector<std::byte> data);
  // Uniform in [low, high] and the same on every run. Integers are rounded.
  ValueId Random(DType type, Shape shape, double low = -1, double high = 1);
  // An operand of type kShape.
  ValueId Sizes(const Shape& sizes);
  // An int32 tensor of these elements, and one of 0, 1, 2 and so on. Both have data if all their sizes are
  // fixed.
  ValueId Integers(Shape shape, const Shape& elements);
  ValueId Iota(Shape shape);

  // Adds an operator and gives its first output; an FFT's second has the next id. What is left out gets
  // a default: zeros for bias, zero points, shift, pad value and pad; ones for stride and dilation; for
  // `acc_type` and `out`, the widest accumulator and the first output type that the table offers.
  ValueId operator()(Op op, Values inputs, Attributes attributes = {}, DType out = DType::kUnknown);

  ValueId Cast(ValueId x, DType type);
  ValueId Clamp(ValueId x, double min, double max, NanMode nan_mode = NanMode::kPropagate);
  ValueId Reshape(ValueId x, const Shape& shape);
  ValueId Transpose(ValueId x, std::vector<int32_t> perms);
  ValueId Slice(ValueId x, const Shape& start, const Shape& size);
  ValueId Pad(ValueId x, const Shape& padding, double value = 0);
  // Per channel if there are several scales.
  ValueId Rescale(ValueId x, DType type, const std::vector<double>& scales, int input_zp = 0,
                  int output_zp = 0, RoundingMode rounding = RoundingMode::kSingle);

  // Zeros if there are no numbers.
  uint32_t AddVariable(std::string name, DType type, Shape shape, const std::vector<double>& numbers = {});
  ValueId ReadVariable(uint32_t variable);
  void WriteVariable(uint32_t variable, ValueId x);

  // Each body is called once, to add its operators, and may use the values made so far.
  Values If(ValueId condition, const Values& inputs, const Body& then_body, const Body& else_body);
  Values While(const Values& inputs, const Body& condition, const Body& body);

  // Valid until the next value is added.
  const Value& operator[](ValueId id) const { return graph_.values[id]; }

  Graph Finish(Values outputs) const;

 private:
  ValueId Add(Value value);
  Values AddLike(const Values& models);
  BlockId AddBlock(const Values& inputs, const Body& body);
  std::span<const std::byte> Keep(std::vector<std::byte> data);

  Graph graph_;
  BlockId current_ = 0;
};

}  // namespace tosavk::tosa
