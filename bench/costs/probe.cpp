#include <cmath>
#include <numeric>
#include <sstream>

#include "base/result.h"
#include "bench/costs/costs.h"
#include "compiler/cost/model.h"
#include "compiler/cost/profile.h"
#include "tests/compiler/zoo.h"

namespace tosavk::compiler {
namespace {

using namespace zoo;
using Numbers = std::vector<int32_t>;

ValueId Weights(Builder& b, DType type, const tosa::Shape& shape) {
  return b.Bytes(type, shape, Noise(type, StorageBytes(type, tosa::Count(shape).Pin())));
}

// N SIZE IN OUT KERNEL STRIDE. It is depthwise if OUT is zero.
ValueId Convolution(Builder& b, DType type, const Numbers& v) {
  const int32_t before = v[4] / 2, after = before - (v[1] + 2 * before - v[4]) % v[5];
  const int64_t size = v[1] + std::min(after, 0), channels = v[3] == 0 ? v[2] : v[3];
  const ValueId x = b.Input(type, {v[0], size, size, v[2]});
  const ValueId weights =
      Weights(b, type, v[3] == 0 ? tosa::Shape{v[4], v[4], v[2], 1} : tosa::Shape{v[3], v[4], v[4], v[2]});
  const ValueId y =
      b(v[3] == 0 ? Op::kDepthwiseConv2d : Op::kConv2d,
        {x, weights, b.Random(IsFloat(type) ? type : DType::kInt32, {channels})},
        {.stride = {v[5], v[5]}, .pad = {before, std::max(after, 0), before, std::max(after, 0)}});
  std::vector<double> scales(channels, 1e-4);
  scales[0] = 3e-4;
  return IsFloat(type) ? b.Clamp(y, 0, 6) : b.Rescale(y, type, scales);
}

ValueId Dense(Builder& b, ValueId x, int64_t n) {
  const auto [type, m, k] = std::tuple(b[x].type, b[x].shape[0], b[x].shape[1]);
  return b(Op::kConv2d, {b.Reshape(x, {m, 1, 1, k}), Weights(b, type, {n, 1, 1, k}), b.Random(type, {n})});
}

// HEADS QUERIES KEYS SIZE
ValueId Attend(Builder& b, DType type, const std::string& kind, const Numbers& v) {
  const ValueId q = b.Input(type, {v[0], v[1], v[3]}), k = b.Input(type, {v[0], v[2], v[3]}),
                values = b.Input(type, {v[0], v[2], v[3]});
  const auto widen = [&](ValueId x) { return type == DType::kFp32 ? x : b.Cast(x, DType::kFp32); };
  const auto narrow = [&](ValueId x) { return type == DType::kFp32 ? x : b.Cast(x, type); };
  ValueId scores = b(Op::kMatMul, {q, b.Transpose(k, {0, 2, 1})}, {}, DType::kFp32);
  scores = b(Op::kMul, {scores, Splat(b, scores, 0.125)});
  if (kind == "masked") scores = b(Op::kAdd, {scores, widen(b.Input(type, {1, v[1], v[2]}))});
  if (kind == "causal") {
    std::vector<double> positions(v[2]);
    std::iota(positions.begin(), positions.end(), 0);
    const ValueId seen = b(Op::kGreaterEqual, {b.Constant(DType::kInt32, {1, v[2], 1}, positions),
                                               b.Constant(DType::kInt32, {1, 1, v[2]}, positions)});
    scores = b(Op::kAdd, {scores, b(Op::kSelect, {seen, Splat(b, scores, 0), Splat(b, scores, -INFINITY)})});
  }
  return narrow(b(Op::kMatMul, {narrow(Softmax(b, scores, 2)), values}, {}, DType::kFp32));
}

std::optional<ValueId> Build(Builder& b, DType type, const std::string& kind, const Numbers& v) {
  const auto is = [&](std::string_view name, size_t sizes) { return kind == name && v.size() == sizes; };
  const auto input = [&](const tosa::Shape& shape) { return b.Input(type, shape); };
  if (is("conv", 6)) return Convolution(b, type, v);
  if (is("residual", 6)) {  // A convolution, to which an input is added.
    const ValueId y = Convolution(b, type, v), skip = input(b[y].shape);
    if (IsFloat(type)) return b.Clamp(b(Op::kAdd, {y, skip}), 0, 6);
    const ValueId sum =
        b(Op::kAdd, {b.Rescale(y, DType::kInt32, {1000}, 5), b.Rescale(skip, DType::kInt32, {700}, -128)});
    return b.Rescale(sum, type, {4e-4});
  }
  if (is("separable", 5)) {  // N SIZE IN OUT STRIDE
    const ValueId x = Convolution(b, type, {v[0], v[1], v[2], 0, 3, v[4]});
    return Dense(b, b.Reshape(x, {tosa::Count(b[x].shape) / v[2], v[2]}), v[3]);
  }
  if (is("matmul", 4)) {  // BATCH M N K
    const ValueId left = input({v[0], v[1], v[3]});
    return b(Op::kMatMul, {left, input({v[0], v[3], v[2]})}, {},
             IsFloat(type) ? DType::kFp32 : DType::kInt32);
  }
  // M N K, with work after or before the product.
  if (is("linear-gelu", 3)) return Gelu(b, Dense(b, input({v[0], v[2]}), v[1]));
  if (is("gelu-linear", 3)) return Dense(b, Gelu(b, input({v[0], v[2]})), v[1]);
  if (is("gated-linear", 3)) {
    const ValueId x = input({v[0], v[2]});
    return Dense(b, b(Op::kMul, {x, input({1, v[2]})}), v[1]);
  }
  if (is("linear", 3) || is("linear-add", 3)) {  // M N K, as the importer spells it.
    const ValueId x = input({1, v[0], v[2]});
    const ValueId sums = b(Op::kMatMul, {x, Weights(b, type, {1, v[2], v[1]})}, {}, DType::kFp32);
    const ValueId y = b.Cast(b(Op::kAdd, {sums, b.Random(DType::kFp32, {1, 1, v[1]})}), type);
    return kind == "linear" ? y : b(Op::kAdd, {y, input(b[y].shape)});
  }
  if (is("attention", 4) || is("masked", 4) || is("causal", 4)) return Attend(b, type, kind, v);
  if (v.size() != 3) return std::nullopt;
  // OUTER LENGTH INNER
  if (kind == "sum-of-sums") {  // Over LENGTH squared.
    const ValueId rows = b(Op::kReduceSum, {input({v[0], v[1], v[1], v[2]})}, {.axis = 2});
    return b(Op::kReduceSum, {rows}, {.axis = 1});
  }
  const ValueId x = input({v[0], v[1], v[2]});
  if (kind == "add") return b(Op::kAdd, {x, input(b[x].shape)});
  if (kind == "gelu") return Gelu(b, x);
  if (kind == "transpose") return b.Transpose(x, {0, 2, 1});
  if (kind == "sum") return b(Op::kReduceSum, {x}, {.axis = 1});
  if (kind == "softmax") return Softmax(b, x, 1);
  if (kind == "norm") return LayerNorm(b, x);  // Along INNER.
  return std::nullopt;
}

}  // namespace

std::vector<std::byte> Noise(DType type, uint64_t bytes) {
  Builder b;
  const double range = IsFloat(type) ? 1 : 127;
  const std::span<const std::byte> piece = b[b.Random(type, {65537}, -range, range)].data;
  std::vector<std::byte> noise;
  noise.reserve(bytes + piece.size());
  while (noise.size() < bytes) noise.insert(noise.end(), piece.begin(), piece.end());
  noise.resize(bytes);
  return noise;
}

Result<Probe> Probe::Parse(const std::string& line, const DeviceCaps& caps) {
  std::istringstream words(line);
  std::string type, kind;
  Numbers sizes;
  words >> type >> kind;
  for (int32_t size = 0; words >> size;) sizes.push_back(size);
  Builder b;
  const std::optional<ValueId> result = Build(b,
                                              type == "int8"   ? DType::kInt8
                                              : type == "fp16" ? DType::kFp16
                                                               : DType::kFp32,
                                              kind, sizes);
  if (!result) return Fail(ErrorCode::kInvalidArgument, "{} is no shape", Quote(line));

  Probe probe;
  probe.graph_ = b.Finish({*result});
  probe.caps_ = caps;
  std::vector<Workload> workloads;
  TRY(probe.CompileFused([&](const Workload& workload, const DeviceCaps&, const KernelConfig& chosen) {
    workloads.push_back(workload);
    // So that the program is configured only once.
    return std::holds_alternative<ProductWorkload>(workload) ? Candidates(workload, caps)[0] : chosen;
  }));
  probe.workload_ = workloads.back();
  probe.group_ = workloads.size() - 1;
  return probe;
}

Result<Plan> Probe::PlanWith(const KernelConfig& config) const {
  size_t group = 0;
  return CompileFused([&](const Workload& workload, const DeviceCaps&, const KernelConfig& chosen) {
    return group++ == group_ || std::holds_alternative<AttentionWorkload>(workload) ? config : chosen;
  });
}

Result<Plan> Probe::CompileFused(const ConfigChooser& choose) const {
  CostProfile costs = *caps_.costs;
  costs.dispatch_latency = costs.split_latency = 1e12;
  costs.matrix_attention.split_latency = costs.plain_attention.split_latency = 1e12;
  DeviceCaps caps = caps_;
  caps.costs = &costs;
  return Compile(graph_, caps, {.choose = choose});
}

}  // namespace tosavk::compiler
