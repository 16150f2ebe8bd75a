#include "tosa/quantize.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/parallel.h"
#include "base/result.h"
#include "tosa/blocks.h"
#include "tosa/elements.h"

namespace tosavk::tosa {
namespace {

using enum DType;

// A constant of fewer elements is no reason to refuse a model.
constexpr int64_t kLargeConstant = 1 << 20;

// Writes the operators that give a weight back.
class Restorer {
 public:
  explicit Restorer(Graph& graph) : graph_(graph) {
    for (const Value& value : graph.values) names_.insert(value.name);
    for (BlockId index = 1; index < graph.blocks.size(); ++index) {
      Block& block = graph.blocks[index];
      for (ValueId& id : block.outputs) nested_reads_[{id, index}].push_back(&id);
      for (Operator& op : block.operators) {
        for (ValueId& id : op.inputs) nested_reads_[{id, index}].push_back(&id);
      }
    }
  }

  // Arm's tools let a nested block see the constants of the graph, but nothing that is computed. So each
  // block that reads the weight restores it for itself.
  void Restore(ValueId id, const WeightMatrix& matrix, const Quantized& quantized) {
    const DType type = graph_.values[id].type;
    const Shape shape = graph_.values[id].shape;
    const int64_t blocks = matrix.Count() / matrix.block;
    const Shape code_shape =
        quantized.code_type == kInt8 ? Shape{blocks, matrix.block} : Shape{matrix.Count() / 2, 1};
    const ValueId codes = Constant(kInt8, code_shape, quantized.codes);
    const ValueId scales = Constant(quantized.scale_type, {blocks, 1}, quantized.scales);
    graph_.values[id].data = {};
    for (BlockId index = 0; index < graph_.blocks.size(); ++index) {
      if (index != 0 && !nested_reads_.contains({id, index})) continue;
      block_ = index;
      const ValueId weights = Dequantize(codes, scales, quantized, matrix, type);
      const ValueId restored = index == 0 ? id : Add(type, shape);
      operators_[index].push_back({Op::kReshape, {weights, Sizes(shape)}, {restored}});
      if (index == 0) continue;
      for (ValueId* read : nested_reads_[{id, index}]) *read = restored;
    }
  }

  void Finish() && {
    for (const auto& [index, first] : operators_) {
      std::vector<Operator>& all = graph_.blocks[index].operators;
      all.insert(all.begin(), first.begin(), first.end());
    }
  }

 private:
  ValueId Dequantize(ValueId codes, ValueId scales, const Quantized& quantized, const WeightMatrix& matrix,
                     DType type) {
    const Shape blocks = {matrix.Count() / matrix.block, matrix.block};
    ValueId steps = 0;
    if (quantized.code_type == kInt8) {
      steps = Apply(Op::kCast, type, blocks, {codes});
    } else {
      const Shape pairs = graph_.values[codes].shape;
      const ValueId low = Apply(Op::kBitwiseAnd, kInt8, pairs, {codes, Number(kInt8, {1, 1}, 15)});
      const ValueId high = Apply(Op::kLogicalRightShift, kInt8, pairs, {codes, Number(kInt8, {1, 1}, 4)});
      const ValueId both = Apply(Op::kConcat, kInt8, {pairs[0], 2}, {low, high}, {.axis = 1});
      steps = Apply(Op::kCast, type, blocks, {Reshape(both, blocks)});
      steps = Apply(Op::kSub, type, blocks, {steps, Number(type, {1, 1}, kNibbleZero)});
    }
    if (quantized.scale_type != type) scales = Apply(Op::kCast, type, {blocks[0], 1}, {scales});
    ValueId weights = Apply(Op::kMul, type, blocks, {steps, scales, Number(kInt8, {1}, 0)});
    if (quantized.factor != 1) {
      weights = Apply(Op::kMul, type, blocks,
                      {weights, Number(type, {1, 1}, quantized.factor), Number(kInt8, {1}, 0)});
    }
    if (matrix.inner == 1) return weights;
    return Apply(Op::kTranspose, type, {matrix.outer, matrix.terms, matrix.inner},
                 {Reshape(weights, {matrix.outer, matrix.inner, matrix.terms})}, {.perms = {0, 2, 1}});
  }

  ValueId Add(DType type, Shape shape, std::span<const std::byte> data = {}) {
    std::string name = Format("q{}", graph_.values.size());
    while (!names_.insert(name).second) name += '_';
    graph_.values.push_back({std::move(name), type, std::move(shape), data});
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  ValueId Constant(DType type, Shape shape, const Blob& data) {
    graph_.storage.push_back(data.owner);
    return Add(type, std::move(shape), data.bytes);
  }

  // Each once, since constants count towards the limit on operators.
  ValueId Small(DType type, const Shape& shape, const std::vector<double>& numbers) {
    const auto [entry, is_new] = small_.try_emplace({type, Pin(shape), numbers});
    if (is_new) entry->second = Constant(type, shape, Blob::Own(Pack(type, numbers)));
    return entry->second;
  }
  ValueId Number(DType type, const Shape& shape, double number) { return Small(type, shape, {number}); }
  ValueId Sizes(const Shape& sizes) {
    const std::vector<int64_t> numbers = Pin(sizes);
    return Small(kShape, {numbers.size()}, {numbers.begin(), numbers.end()});
  }

  ValueId Apply(Op op, DType type, Shape shape, std::vector<ValueId> inputs, Attributes attributes = {}) {
    const ValueId result = Add(type, std::move(shape));
    operators_[block_].push_back({op, std::move(inputs), {result}, std::move(attributes)});
    return result;
  }

  ValueId Reshape(ValueId x, const Shape& shape) {
    const ValueId sizes = Sizes(shape);
    return Apply(Op::kReshape, graph_.values[x].type, shape, {x, sizes});
  }

  Graph& graph_;
  std::set<std::string> names_;
  std::map<std::tuple<DType, std::vector<int64_t>, std::vector<double>>, ValueId> small_;
  std::map<std::pair<ValueId, BlockId>, std::vector<ValueId*>> nested_reads_;
  std::map<BlockId, std::vector<Operator>> operators_;
  BlockId block_ = 0;  // Where `Apply` writes.
};

// Whoever asks for quantized weights counts on a much smaller model.
Result<> RequireMostQuantized(const Graph& graph, const std::set<ValueId>& quantized) {
  int64_t all = 0, wide = 0;
  const Value* largest = nullptr;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const Value& value = graph.values[id];
    const int64_t count = value.data.empty() ? 0 : Count(value.shape).Pin();
    all += count;
    if (count < kLargeConstant || !IsFloat(value.type) || StorageBits(value.type) < 16 ||
        quantized.contains(id))
      continue;
    wide += count;
    if (!largest || count > Count(largest->shape)) largest = &value;
  }
  if (2 * wide <= all) return {};
  return Fail(
      ErrorCode::kUnsupported,
      "{}% of the weights cannot be quantized, such as the {} constant of shape {}: only finite weights "
      "that go straight into a product, a convolution or a long table can",
      100 * wide / all, Name(largest->type), ShapeText(largest->shape));
}

}  // namespace

Result<> QuantizeWeights(Graph& graph, DType codes, ConstantCache& cache) {
  const std::map<ValueId, WeightMatrix> found = FindWeightMatrices(graph);
  const std::vector<std::pair<ValueId, WeightMatrix>> weights(found.begin(), found.end());
  std::vector<std::optional<Quantized>> results(weights.size());
  InParallel(weights.size(), [&](size_t i) {
    const auto& [id, matrix] = weights[i];
    const Value& weight = graph.values[id];
    const DType type = matrix.allows_four_bits ? codes : kInt8;
    const std::string key = Format("quantize {} {} {} {} {}", Name(weight.type), Name(type), matrix.terms,
                                   matrix.inner, matrix.block);
    results[i] = cache.Get(weight.data, key, [&] { return Quantize(weight, matrix, type, cache); });
  });
  std::set<ValueId> quantized;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (results[i]) quantized.insert(weights[i].first);
  }
  TRY(RequireMostQuantized(graph, quantized));
  Restorer restorer(graph);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (results[i]) restorer.Restore(weights[i].first, weights[i].second, *results[i]);
  }
  std::move(restorer).Finish();
  return {};
}

}  // namespace tosavk::tosa
