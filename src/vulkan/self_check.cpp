#include "vulkan/self_check.h"

#include <algorithm>
#include <bit>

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

// Each word is at once four int8 values and two fp16 ones, of which the second are whole numbers, so
// that their sums are exact in any order.
constexpr uint32_t kHalves[] = {0xc200, 0xc000, 0xbc00, 0x0000, 0x3c00, 0x4000, 0x4200};
uint32_t HalfIndex(uint32_t i) { return (Scramble(i) >> 8) % std::size(kHalves); }

// Every shape, with operands in shared words as the contraction kernels have them. A is row-major
// from word 0, and B is column-major from word 4.
Question Matrices(const DeviceCaps& caps) {
  Question q{.kernel = {.matrix_units = true,
                        .spirv_minor = 6,
                        .invocations = caps.subgroup_size,
                        .subgroup_size = caps.subgroup_size}};
  uint32_t words = 0;
  for (const MatrixShape& s : caps.matrices) words = std::max(words, std::max(s.m, s.n) * s.k / 2 + 4);
  for (uint32_t i = 0; i < words; ++i) {
    q.input.push_back(kHalves[HalfIndex(2 * i)] | kHalves[HalfIndex(2 * i + 1)] << 16);
  }

  std::string products;
  for (const MatrixShape& s : caps.matrices) {
    const bool half = s.operand == DType::kFp16;
    const uint32_t per_word = half ? 2 : 4;
    products += Format(R"(  {{
    coopmat<{0}, gl_ScopeSubgroup, {2}, {4}, gl_MatrixUseA> a;
    coopmat<{0}, gl_ScopeSubgroup, {4}, {3}, gl_MatrixUseB> b;
    coopMatLoad(a, tile, 0, {5}, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(b, tile, 4, {5}, gl_CooperativeMatrixLayoutColumnMajor);
    coopMatStore(coopMatMulAdd(a, b, coopmat<{1}, gl_ScopeSubgroup, {2}, {3}, gl_MatrixUseAccumulator>(1)),
                 y, {6}, {3}, gl_CooperativeMatrixLayoutRowMajor);
  }}
)",
                       half ? "float16_t" : "int8_t", half ? "float" : "int", s.m, s.n, s.k, s.k / per_word,
                       q.answer.size());
    const auto at = [&](uint32_t i) {
      return half ? static_cast<int32_t>(HalfIndex(i)) - 3 : Int8At(q.input, i);
    };
    for (uint32_t i = 0; i < s.m * s.n; ++i) {
      int32_t sum = 1;
      for (uint32_t k = 0; k < s.k; ++k) sum += at(i / s.n * s.k + k) * at(4 * per_word + i % s.n * s.k + k);
      q.answer.push_back(half ? std::bit_cast<uint32_t>(static_cast<float>(sum))
                              : static_cast<uint32_t>(sum));
    }
  }
  q.kernel.source = Source(R"(#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require)",
                           caps.subgroup_size,
                           Format(R"(shared uint tile[{0}];
void main() {{
  for (uint i = gl_LocalInvocationIndex; i < {0}; i += gl_WorkGroupSize.x) tile[i] = x[i];
  barrier();
{1}}})",
                                  words, products));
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

}  // namespace

Result<bool> SelfCheck(Device& device, FastPath path, const Seams& seams) {
  const Question q = path == FastPath::kSubgroups ? Subgroups(device.Caps())
                     : path == FastPath::kMatrix  ? Matrices(device.Caps())
                                                  : Int8Dot();
  compiler::Plan plan = PlanOf(q);
  if (seams.edit_self_check) seams.edit_self_check(plan);
  auto prepared = device.Prepare(std::move(plan), {});
  if (!prepared && prepared.error().code == ErrorCode::kUnsupported) return false;
  const auto executable = TRY(std::move(prepared));
  TRY(executable->Initialize());

  const auto input =
      TRY(device.Allocate(q.input.size() * 4, compiler::kTensorAlignment, MemoryDomain::kHost));
  const auto output =
      TRY(device.Allocate(q.answer.size() * 4, compiler::kTensorAlignment, MemoryDomain::kHost));
  TRY(input->Write(0, q.input.size() * 4, SpanSource(std::as_bytes(std::span(q.input)))));
  const Binding bindings[] = {{input.get()}, {output.get()}};
  const auto run = TRY(executable->Submit(bindings, kNever)).run;
  TRY(run->OpenGate());
  if (TRY(run->Wait(kNever)).status != EventStatus::kComplete) return std::unexpected(run->Cause());

  Words answer(q.answer.size());
  SpanSink sink(std::as_writable_bytes(std::span(answer)));
  TRY(output->Read(0, sink.Size(), sink));
  return answer == q.answer;
}

}  // namespace tosavk::vulkan
