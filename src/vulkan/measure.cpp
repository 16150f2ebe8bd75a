#include "vulkan/measure.h"

#include <algorithm>
#include <bit>
#include <list>

#include "base/arithmetic.h"
#include "base/result.h"

namespace tosavk::vulkan {
namespace {

using compiler::DeviceCaps;
using compiler::Kernel;
using compiler::MatrixShape;

// The benchmarks take turns, so that all see the same clock and the same neighbours. An idle GPU reaches its
// full clock in the earlier rounds. Nothing grows in the last, so that each rate is the best of several runs.
constexpr int kRounds = 32, kGrowingRounds = 24;
constexpr double kLongestRun = 0.003, kFastestGrowth = 8;

constexpr uint32_t kInvocations = 128, kIterations = 128;
constexpr uint32_t kMostGroups = 1 << 24, kGroupsInRow = 1 << 15, kMostDispatches = 256;
// The largest is well past the last cache of any GPU.
constexpr uint64_t kLeastBytes = 16 << 10, kMostBytes = 256 << 20;

// A kernel on one buffer of zeros. It stores only what is not zero, which keeps a compiler from dropping the
// work.
struct Probe {
  Kernel kernel;
  double work;  // Of a workgroup.
  enum class Grows : uint8_t { kGroups, kGroupsAndBuffer, kDispatches } grows = Grows::kGroups;
};

Kernel KernelOf(std::string_view body, std::string_view extensions = "") {
  return {.family = "benchmark",
          .source = Format(R"(#version 450
{}
layout(local_size_x = {}) in;
layout(binding = 0) buffer X {{ vec4 x[]; }};
void main() {{
  const uint id = gl_LocalInvocationIndex;
{}}})",
                           extensions, kInvocations, body),
          .invocations = kInvocations,
          .bindings = 1};
}

Probe Reading() {
  constexpr uint32_t kLoads = 8;
  std::string body = Format(R"(  const uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
  const uint first = (group * {} & uint(x.length() - 1)) + id;
  vec4 sum = vec4(0);
)",
                            kLoads * kInvocations);
  for (uint32_t i = 0; i < kLoads; ++i) body += Format("  sum += x[first + {}];\n", i * kInvocations);
  return {KernelOf(body + "  if (sum != vec4(0)) x[0] = sum;\n"), 16.0 * kLoads * kInvocations,
          Probe::Grows::kGroupsAndBuffer};
}

// The count comes from memory, so that the loop is not written out.
Probe Arithmetic() {
  constexpr uint32_t kSteps = 8;
  std::string steps;
  for (uint32_t i = 0; i < kSteps; ++i) steps += "    a = fma(a, s, t), b = fma(b, s, t);\n";
  return {KernelOf(Format(R"(  vec4 a = x[id], b = x[id + 1];
  const vec4 s = x[id + 2].xxxx, t = x[id + 3];
  for (int i = {} + int(x[0].x); i > 0; --i) {{
{}  }}
  if (a != b) x[0] = a;
)",
                          kIterations, steps)),
          8.0 * kSteps * kIterations * kInvocations};
}

// The operands change in each iteration, as a product's do. Else an emulation could do most of its work once.
Probe Matrices(const MatrixShape& s, uint32_t subgroup_size) {
  Kernel kernel = KernelOf(Format(R"(  coopmat<float16_t, gl_ScopeSubgroup, {0}, {2}, gl_MatrixUseA> a0, a1;
  coopmat<float16_t, gl_ScopeSubgroup, {2}, {1}, gl_MatrixUseB> b0, b1;
  coopmat<float, gl_ScopeSubgroup, {0}, {1}, gl_MatrixUseAccumulator> c00, c01, c10, c11;
#define LOAD(matrix, at) coopMatLoad(matrix, x, at, 16, gl_CooperativeMatrixLayoutRowMajor)
  LOAD(a0, 0); LOAD(a1, 1); LOAD(b0, 2); LOAD(b1, 3);
  LOAD(c00, 4); LOAD(c01, 5); LOAD(c10, 6); LOAD(c11, 7);
  const float16_t s = float16_t(x[1].x);
  for (int i = {3} + int(x[0].x); i > 0; --i) {{
    a0 *= s, a1 *= s, b0 *= s, b1 *= s;
    c00 = coopMatMulAdd(a0, b0, c00), c01 = coopMatMulAdd(a0, b1, c01);
    c10 = coopMatMulAdd(a1, b0, c10), c11 = coopMatMulAdd(a1, b1, c11);
  }}
  c00 += c01 + c10 + c11;
  float sum = 0;
  for (int e = 0; e < c00.length(); ++e) sum += c00[e];
  if (sum != 0) x[0].x = sum;
)",
                                  s.m, s.n, s.k, kIterations / 2),
                           R"(#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require)");
  kernel.matrix_units = true;
  kernel.spirv_minor = 6;
  kernel.subgroup_size = subgroup_size;
  return {kernel, 2.0 * kIterations * s.m * s.n * s.k * kInvocations / subgroup_size};
}

// The largest of FP16 that fits the least buffer.
std::optional<MatrixShape> ShapeToTime(const DeviceCaps& caps) {
  std::optional<MatrixShape> best;
  for (const MatrixShape& s : caps.matrices) {
    if (s.operand != DType::kFp16 || std::max({s.m, s.n, s.k}) > 32) continue;
    if (!best || s.m * s.n * s.k > best->m * best->n * best->k) best = s;
  }
  return best;
}

// Times a probe, and keeps the executable of its last size.
class Timer {
 public:
  Timer(Device& device, Probe probe)
      : device_(device), probe_(std::move(probe)), pipelines_(device.CreatePipelineCache(1)) {}

  Result<> Resize(uint32_t size) {
    const bool repeats = probe_.grows == Probe::Grows::kDispatches;
    const uint32_t groups = repeats ? 1 : size;
    const uint64_t bytes =
        probe_.grows == Probe::Grows::kGroupsAndBuffer
            ? std::min({size * kLeastBytes, kMostBytes, std::bit_floor(device_.Caps().max_storage_range)})
            : kLeastBytes;
    compiler::Plan plan{.buffers = {{compiler::Buffer::Role::kResident, bytes}}, .kernels = {probe_.kernel}};
    plan.run.dispatches.assign(size / groups, {.arguments = {{{0, 0, bytes}, true, 0}},
                                               .end_group = groups,
                                               .grid_x = std::min(groups, kGroupsInRow),
                                               .grid_y = CeilDiv(groups, kGroupsInRow),
                                               .barrier = true});
    auto executable = TRY(device_.Prepare(std::move(plan), {.pipelines = pipelines_}));
    TRY(executable->Initialize());
    executable_ = std::move(executable);
    size_ = size;
    return {};
  }

  Result<Sample> Run(uint32_t size) {
    if (size != size_ && may_grow_) {
      // Where memory is short it stays as it is. A later try would be a leap, to a size that was never
      // approached.
      const Result<> resized = Resize(size);
      if (!resized && resized.error().code != ErrorCode::kOutOfMemory)
        return std::unexpected(resized.error());
      may_grow_ = resized.has_value();
    }
    return Sample{probe_.work * size_, TRY(Seconds())};
  }

 private:
  // The device's own clock leaves out the time for which a busy host or GPU kept the work waiting.
  Result<double> Seconds() {
    const auto timings = executable_->Profile({});
    if (!timings && timings.error().code != ErrorCode::kUnsupported) return std::unexpected(timings.error());
    if (const uint64_t span = timings ? timings->back().start_ns + timings->back().duration_ns : 0)
      return static_cast<double>(span) / 1e9;
    const Clock::time_point start = Clock::now();
    const auto run = TRY(executable_->Submit({}, kNever)).run;
    if (TRY(run->Wait(kNever)).status != EventStatus::kComplete) return std::unexpected(run->Cause());
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  Device& device_;
  const Probe probe_;
  const std::shared_ptr<PipelineCache> pipelines_;
  std::unique_ptr<Executable> executable_;
  uint32_t size_ = 0;
  bool may_grow_ = true;
};

}  // namespace

Result<std::vector<double>> BestRates(std::span<const Benchmark> benchmarks) {
  std::vector<double> rates(benchmarks.size()), works(benchmarks.size());
  std::vector<uint32_t> sizes(benchmarks.size(), 1);
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < benchmarks.size(); ++i) {
      const auto [work, seconds] = TRY(benchmarks[i].run(sizes[i]));
      // Less work may have fitted a cache.
      if (std::exchange(works[i], work) != work) rates[i] = 0;
      rates[i] = std::max(rates[i], work / seconds);
      if (round >= kGrowingRounds) continue;
      const auto growth = static_cast<uint32_t>(std::clamp(kLongestRun / seconds, 1.0, kFastestGrowth));
      sizes[i] = std::min(sizes[i] * std::bit_floor(growth), benchmarks[i].most_size);
    }
  }
  return rates;
}

Result<compiler::DeviceRates> MeasureRates(Device& device) {
  std::list<Timer> timers;
  std::vector<Benchmark> benchmarks;
  const auto add = [&](Probe probe, uint32_t most_size) -> Result<> {
    Timer& timer = timers.emplace_back(device, std::move(probe));
    TRY(timer.Resize(1));
    benchmarks.push_back({most_size, [&timer](uint32_t size) { return timer.Run(size); }});
    return {};
  };
  TRY(add(Reading(), kMostGroups));
  TRY(add(Arithmetic(), kMostGroups));
  TRY(add({KernelOf("  if (x[id].x != 0) x[0] = x[id];\n"), 1, Probe::Grows::kDispatches}, kMostDispatches));
  // A driver that refuses matrices is left to the known-answer checks.
  if (const std::optional<MatrixShape> shape = ShapeToTime(device.Caps())) {
    const Result<> added = add(Matrices(*shape, device.Caps().subgroup_size), kMostGroups);
    if (!added && added.error().code != ErrorCode::kUnsupported) return std::unexpected(added.error());
  }
  const std::vector<double> rates = TRY(BestRates(benchmarks));
  return compiler::DeviceRates{.bytes = rates[0],
                               .multiply_adds = rates[1],
                               .matrix_multiply_adds = rates.size() > 3 ? rates[3] : 0,
                               .dispatches = rates[2]};
}

}  // namespace tosavk::vulkan
