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

namespace tosavk::tosa {
namespace {

using enum DType;

constexpr int64_t kBlock = 32;
constexpr int64_t kLeastWeights = 4096;
// A shorter table, as of positions, saves little and is added to everything.
constexpr int64_t kLeastTableRows = 8192;
// A code of four bits is stored with this added.
constexpr int kNibbleZero = 8;
// Scales are normal FP16 numbers, which no device flushes. Where that would coarsen the whole weight, an FP32
// one gets FP32 scales, and an FP16 one a further factor.
constexpr float kLeastNormalHalf = 0x1p-14F, kLeastPeakOfHalves = 0x1p-12F, kLargestHalf = 65504;

using Numbers = std::array<float, kBlock>;

// A constant as [rows, terms], with blocks along the terms.
struct Matrix {
  int64_t rows, terms;
  bool transposed;  // It lies as [terms, rows].
};

class Finder {
 public:
  explicit Finder(const Graph& graph) : graph_(graph) {
    for (const Operator& op : graph.blocks[0].operators) {
      if (op.op == Op::kReshape || op.op == Op::kTranspose) layouts_[op.outputs[0]] = &op;
    }
  }

  // Products first, since their blocks matter more where a table is also a product's weight.
  std::map<ValueId, Matrix> Run() && {
    for (const Op kind : {Op::kMatMul, Op::kGather}) {
      for (const Operator& op : graph_.blocks[0].operators) {
        if (op.op != kind) continue;
        const ValueId id = op.inputs[kind == Op::kMatMul ? 1 : 0];
        const Shape& shape = graph_.values[id].shape;
        if (shape[0] != 1 || (kind == Op::kGather && shape[1] < kLeastTableRows)) continue;
        Trace(id, kind == Op::kMatMul ? Matrix{shape[2], shape[1], true} : Matrix{shape[1], shape[2], false});
      }
    }
    // Arm's tools let a nested block see the constants of the graph, but nothing that is computed.
    for (const Block& block : std::span(graph_.blocks).subspan(1)) {
      for (const ValueId id : block.outputs) found_.erase(id);
      for (const Operator& op : block.operators) {
        for (const ValueId id : op.inputs) found_.erase(id);
      }
    }
    return std::move(found_);
  }

 private:
  // Follows reshapes, and transposes that swap the matrix's two axes, back to a constant.
  void Trace(ValueId id, Matrix matrix) {
    for (; layouts_.contains(id); id = layouts_[id]->inputs[0]) {
      const Operator& op = *layouts_[id];
      if (op.op == Op::kReshape) continue;
      std::vector<int32_t> order = op.attributes.perms;
      const Shape& from = graph_.values[op.inputs[0]].shape;
      std::erase_if(order, [&](int32_t axis) { return from[axis] == 1; });
      if (std::ranges::is_sorted(order)) continue;
      if (order.size() != 2 || from[order[0]] != (matrix.transposed ? matrix.terms : matrix.rows)) return;
      matrix.transposed = !matrix.transposed;
    }
    const Value& value = graph_.values[id];
    if (!value.data.empty() && IsFloat(value.type) && StorageBits(value.type) >= 16 &&
        matrix.terms % kBlock == 0 && matrix.rows * matrix.terms >= kLeastWeights)
      found_.try_emplace(id, matrix);
  }

  const Graph& graph_;
  std::map<ValueId, const Operator*> layouts_;
  std::map<ValueId, Matrix> found_;
};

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

// Calls `visit` with each block and its place among [rows, blocks], in an order that suits the cache.
void ForEachBlock(const Value& weight, const Matrix& matrix, const auto& visit) {
  const float* halves = weight.type == kFp32 ? nullptr : HalvesOf(weight.type).data();
  const std::byte* data = weight.data.data();
  const int64_t blocks = matrix.terms / kBlock, step = matrix.transposed ? matrix.rows : 1;
  for (int64_t i = 0; i < matrix.rows * blocks; ++i) {
    const int64_t row = matrix.transposed ? i % matrix.rows : i / blocks;
    const int64_t block = matrix.transposed ? i / matrix.rows : i % blocks;
    int64_t at = matrix.transposed ? block * kBlock * matrix.rows + row : i * kBlock;
    Numbers numbers;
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
    visit(numbers, row * blocks + block);
  }
}

struct Grid {
  float lowest, highest;

  int Code(float number, float per_step) const {
    return static_cast<int>(std::lrint(std::clamp(number * per_step, lowest, highest)));
  }

  // The largest weight goes to the lowest code, whatever its sign, since that end reaches further. With few
  // codes, the scale that fits those best is clearly better.
  float Scale(const Numbers& numbers) const {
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
  std::vector<std::byte> codes, scales;
  DType scale_type;
  double factor = 1;  // Of all the scales.
};

std::optional<Quantized> Quantize(const Value& weight, const Matrix& matrix, DType type) {
  const Grid grid = type == kInt8 ? Grid{-127, 127} : Grid{-kNibbleZero, kNibbleZero - 1};
  const int64_t count = matrix.rows * matrix.terms;
  std::vector<double> scales(count / kBlock);
  ForEachBlock(weight, matrix,
               [&](const Numbers& numbers, int64_t place) { scales[place] = grid.Scale(numbers); });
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

  Quantized result{LargeBytes(StorageBytes(type, count)), Pack(scale_type, scales), scale_type, factor};
  ForEachBlock(weight, matrix, [&](const Numbers& numbers, int64_t place) {
    const auto scale = static_cast<float>(Decode(scale_type, ElementBits(scale_type, result.scales, place)));
    const float per_step = std::isnormal(scale) ? 1 / (scale * factor) : 0;
    std::byte* out = &result.codes[place * kBlock * StorageBits(type) / 8];
    for (size_t i = 0; i < numbers.size(); ++i) {
      const int code = grid.Code(numbers[i], per_step);
      if (type == kInt8) {
        out[i] = static_cast<std::byte>(code);
      } else {
        out[i / 2] |= static_cast<std::byte>((code + kNibbleZero) << (i % 2 * 4));
      }
    }
  });
  return result;
}

// Writes the operators that give a weight back.
class Restorer {
 public:
  explicit Restorer(Graph& graph) : graph_(graph) {
    for (const Value& value : graph.values) names_.insert(value.name);
  }

  void Restore(ValueId id, const Matrix& matrix, Quantized quantized, DType codes) {
    const DType type = graph_.values[id].type;
    const Shape shape = graph_.values[id].shape;
    const int64_t blocks = matrix.rows * matrix.terms / kBlock;
    ValueId steps = 0;
    if (codes == kInt8) {
      steps = Apply(Op::kCast, type, {blocks, kBlock},
                    {Constant(kInt8, {blocks, kBlock}, std::move(quantized.codes))});
    } else {
      const Shape pairs = {blocks * kBlock / 2, 1};
      const ValueId bytes = Constant(kInt8, pairs, std::move(quantized.codes));
      const ValueId low = Apply(Op::kBitwiseAnd, kInt8, pairs, {bytes, Number(kInt8, {1, 1}, 15)});
      const ValueId high = Apply(Op::kLogicalRightShift, kInt8, pairs, {bytes, Number(kInt8, {1, 1}, 4)});
      const ValueId both = Apply(Op::kConcat, kInt8, {pairs[0], 2}, {low, high}, {.axis = 1});
      steps = Apply(Op::kCast, type, {blocks, kBlock}, {Reshape(both, {blocks, kBlock})});
      steps = Apply(Op::kSub, type, {blocks, kBlock}, {steps, Number(type, {1, 1}, kNibbleZero)});
    }
    ValueId scales = Constant(quantized.scale_type, {blocks, 1}, std::move(quantized.scales));
    if (quantized.scale_type != type) scales = Apply(Op::kCast, type, {blocks, 1}, {scales});
    ValueId weights = Apply(Op::kMul, type, {blocks, kBlock}, {steps, scales, Number(kInt8, {1}, 0)});
    if (quantized.factor != 1) {
      weights = Apply(Op::kMul, type, {blocks, kBlock},
                      {weights, Number(type, {1, 1}, quantized.factor), Number(kInt8, {1}, 0)});
    }
    if (matrix.transposed) {
      weights = Apply(Op::kTranspose, type, {matrix.terms, matrix.rows},
                      {Reshape(weights, {matrix.rows, matrix.terms})}, {.perms = {1, 0}});
    }
    // The weight keeps its id, so its readers need no change.
    operators_.push_back({Op::kReshape, {weights, Sizes(shape)}, {id}});
    graph_.values[id].data = {};
  }

  void Finish() && {
    std::vector<Operator>& main = graph_.blocks[0].operators;
    main.insert(main.begin(), operators_.begin(), operators_.end());
  }

 private:
  ValueId Add(DType type, Shape shape, std::span<const std::byte> data = {}) {
    std::string name = Format("q{}", graph_.values.size());
    while (!names_.insert(name).second) name += '_';
    graph_.values.push_back({std::move(name), type, std::move(shape), data});
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  ValueId Constant(DType type, Shape shape, std::vector<std::byte> data) {
    const auto kept = std::make_shared<const std::vector<std::byte>>(std::move(data));
    graph_.storage.push_back(kept);
    return Add(type, std::move(shape), *kept);
  }

  // Each once, since constants count towards the limit on operators.
  ValueId Small(DType type, const Shape& shape, const std::vector<double>& numbers) {
    const auto [entry, is_new] = small_.try_emplace({type, shape, numbers});
    if (is_new) entry->second = Constant(type, shape, Pack(type, numbers));
    return entry->second;
  }
  ValueId Number(DType type, const Shape& shape, double number) { return Small(type, shape, {number}); }
  ValueId Sizes(const Shape& sizes) {
    return Small(kShape, {std::ssize(sizes)}, {sizes.begin(), sizes.end()});
  }

  ValueId Apply(Op op, DType type, Shape shape, std::vector<ValueId> inputs, Attributes attributes = {}) {
    const ValueId result = Add(type, std::move(shape));
    operators_.push_back({op, std::move(inputs), {result}, std::move(attributes)});
    return result;
  }

  ValueId Reshape(ValueId x, const Shape& shape) {
    const ValueId sizes = Sizes(shape);
    return Apply(Op::kReshape, graph_.values[x].type, shape, {x, sizes});
  }

  Graph& graph_;
  std::set<std::string> names_;
  std::map<std::tuple<DType, Shape, std::vector<double>>, ValueId> small_;
  std::vector<Operator> operators_;
};

}  // namespace

void QuantizeWeights(Graph& graph, DType codes) {
  const std::map<ValueId, Matrix> found = Finder(graph).Run();
  const std::vector<std::pair<ValueId, Matrix>> weights(found.begin(), found.end());
  std::vector<std::optional<Quantized>> results(weights.size());
  InParallel(weights.size(), [&](size_t i) {
    results[i] = Quantize(graph.values[weights[i].first], weights[i].second, codes);
  });
  Restorer restorer(graph);
  for (size_t i = 0; i < weights.size(); ++i) {
    if (results[i]) restorer.Restore(weights[i].first, weights[i].second, *std::move(results[i]), codes);
  }
  std::move(restorer).Finish();
}

}  // namespace tosavk::tosa
