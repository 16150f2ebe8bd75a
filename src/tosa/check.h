// What the rule of one operator sees, and where it reports. Private to this layer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "tosa/operators.h"

namespace tosavk::tosa {

// A maximum at each level.
struct LevelLimit {
  int64_t none, at_8k;
};
inline constexpr LevelLimit kMaxRank{32, 6}, kMaxKernel{INT32_MAX, 8192}, kMaxStride{INT32_MAX, 8192},
    kMaxScale{2048, 256}, kMaxBytes{INT64_MAX, INT32_MAX}, kMaxNesting{256, 6}, kMaxList{256, 64};

// What has been learned of a graph so far.
struct Findings {
  void Add(ErrorCode code, std::string message);

  // Each notes what the graph needs of a target, and gives the end of a message if `target` lacks it.
  std::optional<std::string> Need(Features features);
  std::optional<std::string> Limit(const Size& value, LevelLimit limit);

  Target target;
  Target least = {0, Level::k8K};
  std::vector<Error> invalid, refused;
};

// `"x" (fp32 [1, 3])`.
std::string Describe(const Value& value);

// The operator's ids must be in range, and its values well formed.
class OpCheck {
 public:
  OpCheck(const Graph& graph, const Operator& op, Findings& findings)
      : attributes(op.attributes), graph_(graph), op_(op), info_(Info(op.op)), findings_(findings) {}

  // Checks the operands against the operator's row, then applies its rule, which may so rely on their
  // number and ranks. The outputs need only their types.
  std::optional<Shape> Run();

  Op op() const { return op_.op; }
  bool IsSymbolic() const { return graph_.env != nullptr; }
  size_t inputs() const { return op_.inputs.size(); }
  const Value& In(size_t index) const { return graph_.values[op_.inputs[index]]; }
  const Shape& Dims(size_t index) const { return In(index).shape; }
  const Value& Out() const { return graph_.values[op_.outputs[0]]; }

  // `weight "w" (fp32 [1, 3])`.
  std::string Input(size_t index) const;

  // The elements of an operand of type kShape, if it has `count` of them and each fits in 32 bits.
  std::optional<Shape> Sizes(size_t index, size_t count);

  // The value of a scalar operand, if it is constant.
  std::optional<double> Scalar(size_t index) const;

  template <typename... Args>
  std::nullopt_t Invalid(fmt::format_string<Args...> format, Args&&... arguments) {
    Report(ErrorCode::kInvalidArgument, VFormat(format.get(), fmt::make_format_args(arguments...)));
    return std::nullopt;
  }
  void Report(ErrorCode code, const std::string& cause);
  void Need(Features features, std::string_view what);
  void Limit(const Size& value, LevelLimit limit, std::string_view what);

  const Attributes& attributes;

 private:
  const Operand& OperandAt(size_t index) const;
  bool CheckRanks();
  bool CheckTypes();
  void CheckParameters();

  const Graph& graph_;
  const Operator& op_;
  const OpInfo& info_;
  Findings& findings_;
};

namespace rules {

ShapeRule ArgMax, Pool, Convolution, TransposeConv, Fft, MatMul, Resize;           // rules_tensor.cpp
ShapeRule Broadcast, Clamp, Table, Rescale, Reduce;                                // rules_element.cpp
ShapeRule Concat, Pad, Reshape, Reverse, Slice, Tile, Transpose, Gather, Scatter;  // rules_layout.cpp

bool CheckAxis(OpCheck& check);

}  // namespace rules
}  // namespace tosavk::tosa
