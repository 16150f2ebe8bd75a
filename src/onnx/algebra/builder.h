// Owns the values of one import, and the TOSA graph that computes those that are not known.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "onnx/algebra/value.h"

namespace tosavk::onnx {

using tosa::Op;

inline constexpr std::string_view kDivisionByZero = "an integer is divided by zero";

// How close a quotient or a square root is to the true one.
enum class Accuracy : uint8_t {
  kEstimate,  // Within a few ULP.
  kExact,     // Likewise, and equal to it if that is a float.
  kNearest,   // Likewise, and as IEEE 754 rounds it, short of rare near-ties and tiny results.
};

class Builder {
 public:
  using Body = std::function<Values(const Values&)>;

  // `env` is null if all sizes are fixed.
  Builder(ConstantCache& cache, std::shared_ptr<ShapeEnv> env);
  Builder(const Builder&) = delete;

  // For whatever reads all of a known value. The caller spends the work even if the cache spares it, so that
  // no import depends on those before it.
  ConstantCache& cache() const { return cache_; }
  ShapeEnv* env() const { return graph_.env.get(); }

  Value Input(const std::string& name, DType type, const Shape& shape);
  // A tensor that nothing computes, for checking what would follow from it.
  Value StandIn(DType type, const Shape& shape);

  // Values on the host. Their shapes are pinned, unless they are empty, and so are elements that no symbolic
  // tensor of the type could hold.
  Value Known(DType type, Shape shape, Blob data);
  Value Known(const Tensor& tensor);
  Value Empty(DType type, Shape shape) { return Known(type, std::move(shape), {}); }
  Value Generate(DType type, Shape shape, const std::function<Number(int64_t index)>& element);
  Value Scalar(DType type, Number number);
  Value List(const Shape& numbers, DType type = DType::kInt64);
  // 0, 1, and so on, as an int32 constant of a graph with symbolic sizes.
  Value Iota(const Size& count);
  // An operand of TOSA's type for sizes.
  Value Sizes(const Shape& sizes) { return List(sizes, DType::kShape); }

  Value Sequence(Values items);
  Value Add(Value::State state);

  // A large known FP32 tensor in FP16 or BF16. Each is converted once.
  Value Narrowed(Value x, DType type);

  // The low (0) or high (1) words of 64-bit integers on the host, as int32.
  Value Word(Value x, size_t index);

  // Of the node at hand.
  struct Context {
    std::string location;          // What a run that fails in one of its operators is to name.
    bool favours_indices = false;  // Whether far more integers count as small.
  };
  const Context& context() const { return context_; }
  void SetContext(Context context) { context_ = std::move(context); }
  // `x`, an int32, by way of an operator that fails the run with `cause` wherever the int32 `holds` is zero.
  Value Check(Value x, Value holds, std::string_view cause);

  // One TOSA operator, which must keep TOSA's rules. Each operand is the bits that a device holds for it,
  // and so is the result; none has 64. The same call gives the same tensor. An FFT's second result has the
  // next id.
  Value Emit(Op op, DType type, const Values& operands, tosa::Attributes attributes = {});
  // The operator that gave a value, if that was in the current block.
  const tosa::Operator* Producer(Value x) const;
  // The shape in which the graph has a value that is not on the host, before any reshaping.
  const Shape& EmittedShape(Value x) const { return graph_.values[x.state().id].shape; }
  bool IsIota(Value x) const { return graph_.values[x.state().id].is_iota; }
  // With the type that a device holds.
  Value Operand(const tosa::Operator& op, size_t index);

  // Only in the main block. An empty `initial` is zeros.
  uint32_t AddVariable(const std::string& name, DType type, const Shape& shape, const Blob& initial);
  Value ReadVariable(uint32_t variable);
  void WriteVariable(uint32_t variable, Value x);

  // For `Branch` and `While` of algebra.h, which see to 64-bit integers and that the results agree.
  Values If(Value condition, const Body& then_body, const Body& else_body);
  Values While(const Values& state, const Body& condition, const Body& body);

  // The input of tosa/random_key.h, which the graph has only if this is called.
  Value RandomKey();
  // An int32 scalar that differs with each call for the same node, and with each iteration of a `While`.
  Value RandomStream(uint32_t node);

  // Whether a result of this type and size is computed on the host when its operands are known. Sizes and
  // indices are, and arithmetic on weights stays in the graph. FP64 always is, and no other
  // tensor whose count is symbolic is small.
  bool IsSmall(DType type, const Size& count) const;

  Accuracy accuracy() const { return accuracy_; }
  // Gives the one before.
  Accuracy SetAccuracy(Accuracy accuracy) { return std::exchange(accuracy_, accuracy); }

  // Counts host work, in elements, and ends an import that takes too much.
  void Spend(int64_t work);

  // Without what no output needs.
  tosa::Graph Finish(const Values& outputs, const std::vector<std::string>& names) &&;

 private:
  struct Frame {
    tosa::Block block;
    std::unordered_map<std::string, tosa::ValueId> results;  // By operator, operands and attributes.
    std::unordered_map<tosa::ValueId, size_t> producers;
  };

  tosa::ValueId Define(DType type, Shape shape, std::span<const std::byte> data = {});
  tosa::ValueId ConstantId(Value x);
  tosa::ValueId SymbolicId(Value x);
  tosa::ValueId Id(Value x);
  tosa::ValueId Append(tosa::Operator op, DType type);
  std::string Failure(std::string_view cause) const;
  tosa::ValueId Copy(tosa::ValueId id);
  Value Computed(DType type, Shape shape, tosa::ValueId id);
  Value Fresh(Value like);
  tosa::Block Nest(const Values& arguments, const Body& body, Values& results);
  std::vector<tosa::ValueId> PassCaptures(tosa::Block& first, tosa::Block& second);
  tosa::BlockId Keep(tosa::Block block);

  ConstantCache& cache_;
  std::deque<Value::State> states_;
  tosa::Graph graph_;
  std::vector<Frame> frames_;  // The main block, and those that are open inside it.
  std::unordered_map<std::string, tosa::ValueId> constants_;
  std::map<std::pair<const std::byte*, DType>, Blob> narrowed_;
  std::map<const std::byte*, Blob> words_;  // By the address of the first.
  Value random_key_;
  Values iterations_;  // Of the loops whose bodies are open. Nothing, until random numbers are drawn in one.
  std::map<uint32_t, uint32_t> draws_;  // By node.
  Context context_;
  int64_t work_ = 0;
  Accuracy accuracy_ = Accuracy::kExact;
};

// Refuses a shape that no device could hold, and gives its number of elements.
Size CheckedCount(const Shape& shape);

// The type that a device holds for `type`. Refuses those of 64 bits.
DType HeldType(DType type);

}  // namespace tosavk::onnx
