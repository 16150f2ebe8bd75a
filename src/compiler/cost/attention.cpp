// Attention as one kernel, in which a subgroup keeps whole rows of scores in its registers.
#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"

namespace tosavk::compiler {
namespace {

constexpr int64_t kMostWidth = 128;
// What an invocation keeps in registers, in packs.
constexpr uint32_t kMostPrefetched = 16, kMostScores = 16;
constexpr uint32_t kMostChunks = 8;
constexpr int64_t kFewSubgroups = 4, kManySubgroups = 8;
// With so many matrices of queries for each unit, the device is full.
constexpr int64_t kMatricesToFillUnit = 16;

// The longest chunks that fit, and the next shorter.
void AddChunks(const AttentionWorkload& w, AttentionConfig config, const DeviceCaps& caps, Configs& configs) {
  if (config.subgroups * caps.subgroup_size > caps.max_invocations) return;
  const AttentionLayout sizes = LayOut(w.scores, w.context, config, caps);
  for (uint32_t chunks = 1, found = 0; chunks <= kMostChunks && found < 2; ++chunks) {
    config.chunk = RoundUp(CeilDiv(sizes.keys, chunks), sizes.span);
    const uint32_t loads = config.chunk * std::max(sizes.depth, sizes.width) / kAttentionPack;
    if (LayOut(w.scores, w.context, config, caps).SharedBytes() > caps.max_shared_bytes ||
        loads > kMostPrefetched * sizes.invocations)
      continue;
    ++found;
    if (std::ranges::find(configs, KernelConfig(config)) == configs.end()) configs.emplace_back(config);
  }
}

}  // namespace

Configs CandidatesOf(const AttentionWorkload& w, const DeviceCaps& caps) {
  const Contraction &scores = w.scores, &context = w.context;
  const MatrixShape unit = FindMatrix(scores, caps);
  if (caps.small_kernels || unit.m == 0 || scores.operand != DType::kFp16 || context.operand != DType::kFp16)
    return {};
  const uint32_t span = caps.subgroup_size / unit.m * kAttentionPack;
  if (span == 0 || span % std::max(unit.n, unit.k) != 0 || scores.n % kAttentionPack != 0 ||
      scores.n > int64_t{kMostScores} * span || std::max(scores.k, context.n) > kMostWidth)
    return {};

  // More subgroups share each load of keys and each fetch of instructions, once the device is full.
  const int64_t matrices = CeilDiv<int64_t>(scores.m, unit.m);
  const bool full = scores.batch * matrices >= kMatricesToFillUnit * caps.compute_units;
  Configs configs;
  for (const int64_t most : {full ? kManySubgroups : kFewSubgroups, full ? kFewSubgroups : kManySubgroups}) {
    const int64_t subgroups = std::max(CeilDiv(matrices, CeilDiv(matrices, most)), kFewSubgroups);
    AddChunks(w, {.subgroups = static_cast<uint32_t>(subgroups), .matrix = unit}, caps, configs);
  }
  return configs;
}

double Cycles(const AttentionWorkload& w, const AttentionConfig& config, const DeviceCaps& caps) {
  const CostProfile& p = *caps.costs;
  const AttentionLayout layout = LayOut(w.scores, w.context, config, caps);
  const double workgroups = static_cast<double>(w.scores.batch * CeilDiv<int64_t>(w.scores.m, layout.rows));
  const double scores = 1.0 * layout.rows * layout.keys, row_bytes = 2.0 * (layout.depth + layout.width);
  // The scores take most of the registers.
  const double registers =
      std::min<double>(caps.max_registers, 2 * scores / layout.invocations + layout.width);
  const Occupancy occupancy(workgroups, layout.invocations,
                            std::min(caps.unit_registers / registers / layout.invocations,
                                     p.shared_memories * caps.max_shared_bytes / layout.SharedBytes()),
                            caps);
  const double instructions = scores * (p.score_instructions + w.weighing.instructions + w.weighing.loads);
  const double arithmetic = instructions / p.instruction_rate + scores * row_bytes / p.matrix_byte_rate;
  const double shared = layout.keys * row_bytes * (config.subgroups + 1) / p.shared_byte_rate;
  const double memory = (layout.keys + layout.rows) * row_bytes *
                        std::max(occupancy.load / p.busy_byte_rate, 1 / p.idle_byte_rate);
  const double latency = p.finish_latency + 2 * CeilDiv(layout.keys, config.chunk) * p.chunk_latency +
                         instructions / layout.invocations * p.instruction_latency;
  return p.dispatch_latency +
         occupancy.rounds * Overlapped(latency, occupancy.together * Overlapped(arithmetic, shared, memory));
}

}  // namespace tosavk::compiler
