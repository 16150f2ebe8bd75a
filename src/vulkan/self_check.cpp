#include "vulkan/self_check.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/parallel.h"
#include "base/result.h"

namespace tosavk::vulkan {
namespace {

using compiler::DeviceCaps;
using compiler::MatrixShape;
using Words = std::vector<uint32_t>;

// One workgroup that reads the words `x` and writes the words `y`.
struct Question {
  compiler::Kernel kernel;
  Words input, answer;
};

std::string Source(std::string_view extensions, uint32_t invocations, std::string_view rest) {
  return Format(R"(#version 450
{}
layout(local_size_x = {}) in;
layout(binding = 0) readonly buffer X {{ uint x[]; }};
layout(binding = 1) writeonly buffer Y {{ uint y[]; }};
{})",
                extensions, invocations, rest);
}

uint32_t Scramble(uint32_t i) { return (i + 1) * 2654435761u; }

int32_t Int8At(const Words& words, uint32_t i) { return static_cast<int8_t>(words[i / 4] >> (i % 4 * 8)); }

Question Subgroups(const DeviceCaps& caps) {
  const uint32_t lanes = caps.subgroup_size, count = std::min(2 * lanes, caps.max_invocations);
  Question q{.kernel = {.invocations = count, .subgroup_size = lanes}};
  q.kernel.source = Source(R"(#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require)",
                           count,
                           Format(R"(void main() {{
  const uint i = min(gl_SubgroupID * {} + gl_SubgroupInvocationID, gl_WorkGroupSize.x - 1);
  y[3 * i] = subgroupAdd(x[i]);
  y[3 * i + 1] = uint(subgroupMax(float(x[i])));
  y[3 * i + 2] = subgroupShuffleXor(x[i], {});
}})",
                                  lanes, lanes / 2));
  for (uint32_t i = 0; i < count; ++i) q.input.push_back(Scramble(i) >> 16);
  for (uint32_t i = 0; i < count; ++i) {
    uint32_t sum = 0, most = 0;
    for (const uint32_t value : std::span(q.input).subspan(i / lanes * lanes, lanes)) {
      sum += value;
      most = std::max(most, value);
    }
    q.answer.insert(q.answer.end(), {sum, most, q.input[i ^ (lanes / 2)]});
  }
  return q;
}

// Two operands of one shape, in shared words as the contraction kernels have them: each line lies along k,
// from the first word for the left one, and from the fifth for the right. Floats are small whole numbers, so
// that their sums are exact in any order.
class Operands {
 public:
  Operands(const MatrixShape& shape, Words& input) : s_(shape), per_word_(32 / StorageBits(shape.operand)) {
    constexpr uint32_t kHalves[] = {0xc200, 0xc000, 0xbc00, 0, 0x3c00, 0x4000, 0x4200};
    constexpr uint32_t kBrains[] = {0xc040, 0xc000, 0xbf80, 0, 0x3f80, 0x4000, 0x4040};
    first_ = static_cast<uint32_t>(input.size());
    input.resize(first_ + RoundUp(std::max(s_.m, s_.n) * s_.k / per_word_ + kRightStart, kRightStart));
    for (uint32_t i = 0; i < (input.size() - first_) * per_word_; ++i) {
      const int32_t number = At(i);
      const uint32_t bits =
          !IsFloat(s_.operand) ? number & 0xff : (s_.operand == DType::kFp16 ? kHalves : kBrains)[number + 3];
      input[first_ + i / per_word_] |= bits << i % per_word_ * StorageBits(s_.operand);
    }
  }

  // Declares the matrices a, b and c, which is their product plus one.
  std::string Glsl() const {
    return Format(R"(    coopmat<{0}, gl_ScopeSubgroup, {2}, {4}, gl_MatrixUseA> a;
    coopmat<{0}, gl_ScopeSubgroup, {4}, {3}, gl_MatrixUseB> b;
    coopmat<{1}, gl_ScopeSubgroup, {2}, {3}, gl_MatrixUseAccumulator> c;
    coopMatLoad(a, tile, {6}, {5}, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, tile, {7}, {5}, gl_CooperativeMatrixLayoutColumnMajor);
    c = coopMatMulAdd(a, b, coopmat<{1}, gl_ScopeSubgroup, {2}, {3}, gl_MatrixUseAccumulator>(1));
)",
                  compiler::MatrixElementType(s_.operand), IsFloat(s_.operand) ? "float" : "int", s_.m, s_.n,
                  s_.k, s_.k / per_word_, first_, first_ + kRightStart);
  }

  int32_t Sum(uint32_t row, uint32_t column) const {
    int32_t sum = 1;
    for (uint32_t k = 0; k < s_.k; ++k)
      sum += At(row * s_.k + k) * At(kRightStart * per_word_ + column * s_.k + k);
    return sum;
  }

 private:
  static constexpr uint32_t kRightStart = 4;

  int32_t At(uint32_t i) const {
    const uint32_t bits = Scramble(i) >> 8;
    return IsFloat(s_.operand) ? static_cast<int32_t>(bits % 7) - 3 : static_cast<int8_t>(bits);
  }

  const MatrixShape s_;
  const uint32_t per_word_;
  uint32_t first_;
};

Question Matrices(const DeviceCaps& caps) {
  Question q;
  std::string blocks;
  for (const MatrixShape& s : caps.matrices) {
    const Operands operands(s, q.input);
    blocks += Format("  {{\n{}    coopMatStore(c, y, {}, {}, gl_CooperativeMatrixLayoutRowMajor);\n  }}\n",
                     operands.Glsl(), q.answer.size(), s.n);
    for (uint32_t i = 0; i < s.m * s.n; ++i) {
      const int32_t sum = operands.Sum(i / s.n, i % s.n);
      q.answer.push_back(IsFloat(s.operand) ? std::bit_cast<uint32_t>(static_cast<float>(sum))
                                            : static_cast<uint32_t>(sum));
    }
  }
  q.kernel = MatrixKernel(caps, Format(R"(shared uint tile[{0}];
void main() {{
  for (uint i = gl_LocalInvocationIndex; i < {0}; i += gl_WorkGroupSize.x) tile[i] = x[i];
  barrier();
{1}}})",
                                       q.input.size(), blocks));
  return q;
}

Question Int8Dot() {
  constexpr uint32_t kCount = 64;
  Question q{.kernel = {.spirv_minor = 6, .invocations = kCount},
             .input = {0x80808080, 0x80808080, 0x7f7f7f7f}};
  q.kernel.source = Source("#extension GL_EXT_integer_dot_product : require", kCount, R"(void main() {
  const uint i = gl_LocalInvocationIndex;
  y[i] = uint(dotPacked4x8EXT(int(x[i]), int(x[i + 1])));
})");
  for (uint32_t i = 0; i < kCount; ++i) q.input.push_back(Scramble(i));
  for (uint32_t i = 0; i < kCount; ++i) {
    int32_t sum = 0;
    for (uint32_t k = 4 * i; k < 4 * i + 4; ++k) sum += Int8At(q.input, k) * Int8At(q.input, k + 4);
    q.answer.push_back(static_cast<uint32_t>(sum));
  }
  return q;
}

// Through descriptors, which every device has.
compiler::Plan PlanOf(const Question& q) {
  using Role = compiler::Buffer::Role;
  const uint64_t in = q.input.size() * 4, out = q.answer.size() * 4;
  compiler::Plan plan{.buffers = {{Role::kInput, in}, {Role::kOutput, out}}, .kernels = {q.kernel}};
  plan.kernels[0].family = "self-check";
  plan.kernels[0].bindings = 2;
  plan.run.dispatches.push_back({.arguments = {{{0, 0, in}, false, 0}, {{1, 0, out}, true, 1}},
                                 .end_group = 1,
                                 .grid_x = 1,
                                 .grid_y = 1});
  return plan;
}

// What the run writes. Nothing if the driver refused the kernel.
Result<std::vector<std::byte>> OutputOf(Device& device, Result<std::unique_ptr<Executable>> prepared,
                                        std::span<const std::byte> input, size_t output_bytes) {
  if (!prepared && prepared.error().code == ErrorCode::kUnsupported) return {};
  const auto executable = TRY(std::move(prepared));
  TRY(executable->Initialize());

  const auto in = TRY(device.Allocate(input.size(), compiler::kTensorAlignment, MemoryDomain::kHost));
  const auto out = TRY(device.Allocate(output_bytes, compiler::kTensorAlignment, MemoryDomain::kHost));
  TRY(in->Write(0, input.size(), SpanSource(input)));
  const Binding bindings[] = {{in.get()}, {out.get()}};
  const auto run = TRY(executable->Submit(bindings, kNever)).run;
  TRY(run->OpenGate());
  if (TRY(run->Wait(kNever)).status != EventStatus::kComplete) return std::unexpected(run->Cause());

  std::vector<std::byte> output(output_bytes);
  SpanSink sink(output);
  TRY(out->Read(0, output.size(), sink));
  return output;
}

}  // namespace

std::optional<KnownAnswer> FeatureCheck(const DeviceCaps& caps, FastPath path) {
  if (path == FastPath::kLaneOrder || path == FastPath::kAttention) return std::nullopt;
  const Question q = path == FastPath::kSubgroups ? Subgroups(caps)
                     : path == FastPath::kMatrix  ? Matrices(caps)
                                                  : Int8Dot();
  const auto input = std::as_bytes(std::span(q.input)), answer = std::as_bytes(std::span(q.answer));
  return KnownAnswer{path, PlanOf(q), {input.begin(), input.end()}, {answer.begin(), answer.end()}};
}

Result<std::optional<FastPath>> FirstFailure(Device& device, std::vector<KnownAnswer> checks,
                                             const Seams& seams) {
  for (KnownAnswer& check : checks) {
    if (seams.edit_self_check) seams.edit_self_check(check.plan);
  }
  // One after another, they would take longer to compile than most models do.
  std::vector<Result<std::unique_ptr<Executable>>> prepared(checks.size());
  InParallel(checks.size(), [&](size_t i) { prepared[i] = device.Prepare(std::move(checks[i].plan), {}); });
  // They run in order, since a later path may rely on an earlier one.
  for (size_t i = 0; i < checks.size(); ++i) {
    if (TRY(OutputOf(device, std::move(prepared[i]), checks[i].input, checks[i].answer.size())) !=
        checks[i].answer)
      return checks[i].path;
  }
  return std::nullopt;
}

Result<std::optional<Words>> RunKernel(Device& device, const compiler::Kernel& kernel, Words input,
                                       size_t output_words) {
  Question q{kernel, std::move(input), Words(output_words)};
  const std::vector<std::byte> output = TRY(
      OutputOf(device, device.Prepare(PlanOf(q), {}), std::as_bytes(std::span(q.input)), 4 * output_words));
  if (output.empty()) return std::nullopt;
  std::memcpy(q.answer.data(), output.data(), output.size());
  return q.answer;
}

compiler::Kernel MatrixKernel(const DeviceCaps& caps, std::string_view rest) {
  std::string extensions = R"(#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require)";
  if (std::ranges::contains(caps.matrices, DType::kBf16, &MatrixShape::operand))
    extensions += "\n#extension GL_EXT_bfloat16 : require";
  compiler::Kernel kernel{.matrix_units = true,
                          .spirv_minor = 6,
                          .invocations = caps.subgroup_size,
                          .subgroup_size = caps.subgroup_size};
  kernel.source = Source(extensions, caps.subgroup_size, rest);
  return kernel;
}

Result<> RunFirstKernel(Device& device) {
  const compiler::Kernel kernel{.source = Source("", 1, "void main() { y[0] = x[0] + 1; }"),
                                .invocations = 1};
  if (TRY(RunKernel(device, kernel, {1}, 1)) == Words{2}) return {};
  return Fail(ErrorCode::kRuntimeUnavailable, "the driver cannot run a kernel that adds one");
}

}  // namespace tosavk::vulkan
