#include "tosa/quantize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "base/large_bytes.h"
#include "base/parallel.h"
#include "base/result.h"
#include "tosa/elements.h"
#include "tosa/weight_matrices.h"

namespace tosavk::tosa {
namespace {

using enum DType;

// A constant of fewer elements is no reason to refuse a model.
constexpr int64_t kLargeConstant = 1 << 20;
// A code of four bits is stored with this added.
constexpr int kNibbleZero = 8;
// Scales are normal FP16 numbers, which no device flushes. Where that would coarsen the whole weight, an FP32
// one gets FP32 scales, and an FP16 one a further factor.
constexpr float kLeastNormalHalf = 0x1p-14F, kLeastPeakOfHalves = 0x1p-12F, kLargestHalf = 65504;

using Numbers = std::span<const float>;

// Every 16-bit float, since decoding each weight would take most of the time.
const std::vector<float>& HalvesOf(DType type) {
  const auto decode_all = [](DType half) {
    std::vector<float> numbers(1 << 16);
    for (size_t bits = 0; bits < numbers.size(); ++bits)
      numbers[bits] = static_cast<float>(Decode(half, bits));
    return numbers;
  };
  static const std::vector<float> fp16 = decode_all(kFp16), bf16 = decode_all(kBf16);
  return type == kFp16 ? fp16 : bf16;
}

// Calls `visit` with each block and its place among [outer, inner, blocks], in an order that suits the cache.
void ForEachBlock(const Value& weight, const WeightMatrix& matrix, const auto& visit) {
  const float* halves = weight.type == kFp32 ? nullptr : HalvesOf(weight.type).data();
  const std::byte* data = weight.data.data();
  const int64_t blocks = matrix.terms / matrix.block, step = matrix.inner;
  std::vector<float> numbers(matrix.block);
  for (int64_t i = 0; i < matrix.Count() / matrix.block; ++i) {
    const int64_t column = i % step, run = i / step;
    int64_t at = run * matrix.block * step + column;
    for (float& number : numbers) {
      if (halves) {
        uint16_t bits = 0;
        std::memcpy(&bits, data + at * sizeof bits, sizeof bits);
        number = halves[bits];
      } else {
        std::memcpy(&number, data + at * sizeof number, sizeof number);
      }
      at += step;
    }
    visit(numbers, (run / blocks * step + column) * blocks + run % blocks);
  }
}

struct Grid {
  float lowest, highest;

  int Code(float number, float per_step) const {
    return static_cast<int>(std::lrint(std::clamp(number * per_step, lowest, highest)));
  }

  // The largest weight goes to the lowest code, whatever its sign, since that end reaches further. With few
  // codes, the scale that fits those best is clearly better.
  float Scale(Numbers numbers) const {
    float peak = 0, sum = 0;
    for (const float number : numbers) {
      peak = std::abs(number) > std::abs(peak) ? number : peak;
      sum += number * 0;
    }
    if (!std::isfinite(sum)) return sum;
    if (!std::isnormal(peak / lowest)) return 0;
    if (-lowest > kNibbleZero) return peak / lowest;
    double overlap = 0, norm = 0;
    for (const float number : numbers) {
      const double code = Code(number, lowest / peak);
      overlap += code * number;
      norm += code * code;
    }
    return static_cast<float>(overlap / norm);
  }
};

struct Quantized {
  Blob codes, scales;
  DType code_type, scale_type;
  double factor = 1;  // Of all the scales.
};

std::optional<Quantized> Quantize(const Value& weight, const WeightMatrix& matrix, DType type,
                                  ConstantCache& cache) {
  const Grid grid = type == kInt8 ? Grid{-127, 127} : Grid{-kNibbleZero, kNibbleZero - 1};
  const int64_t count = matrix.Count();
  std::vector<double> scales(count / matrix.block);
  ForEachBlock(weight, matrix, [&](Numbers numbers, int64_t place) { scales[place] = grid.Scale(numbers); });
  double peak = 0;
  for (const double scale : scales) {
    if (!std::isfinite(scale)) return std::nullopt;
    peak = std::max(peak, std::abs(scale));
  }
  // Rounding a scale up could make its largest weight overflow.
  const bool is_large = peak * grid.highest >= kLargestHalf / 2, is_small = peak < kLeastPeakOfHalves;
  if (weight.type == kFp16 && is_large) return std::nullopt;
  const DType scale_type = weight.type == kFp32 && !is_large && !is_small ? kFp16 : weight.type;
  const float factor = weight.type == kFp16 && is_small ? kLeastNormalHalf : 1;
  if (scale_type == kFp16) {
    for (double& scale : scales)
      scale = std::copysign(std::max<double>(std::abs(scale) / factor, kLeastNormalHalf), scale);
  }

  std::vector<std::byte> codes = LargeBytes(StorageBytes(type, count)), stored = Pack(scale_type, scales);
  ForEachBlock(weight, matrix, [&](Numbers numbers, int64_t place) {
    const auto scale = static_cast<float>(Decode(scale_type, ElementBits(scale_type, stored, place)));
    const float per_step = std::isnormal(scale) ? 1 / (scale * factor) : 0;
    std::byte* out = &codes[place * matrix.block * StorageBits(type) / 8];
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int code = grid.Code(numbers[i], per_step);
      if (type == kInt8) {
        out[i] = static_cast<std::byte>(code);
      } else {
        out[i / 2] |= static_cast<std::byte>((code + kNibbleZero) << (i % 2 * 4));
      }
    }
  });
  return Quantized{cache.AddDerived(weight.data, std::move(codes)),
                   cache.AddDerived(weight.data, std::move(stored)), type, scale_type, factor};
}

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
