// The configs of attention that fit a device, and their times.
#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"

namespace tosavk::compiler {
namespace {

// Matrix units truncate as they add, so a longer sum would lose too much.
constexpr int64_t kDeepestMatrixHead = 1024;
// Keeps the sizes of a layout within 32 bits.
constexpr int64_t kLargestHead = 1 << 16;
constexpr uint32_t kMostSplits = 64, kFewestPlainInvocations = 64, kMostInvocations = 256;
// Where a whole head needs more, slabs are faster.
constexpr uint32_t kMostStripsOfWholeHead = 2;
// Keys are split only while the device has fewer workgroups than this for each unit.
constexpr int64_t kWorkgroupsToFillUnit = 4;
// Dispatches can be cut only between workgroups, so one must stay far short of a watchdog.
constexpr int64_t kMostKeysInSplit = 1 << 16, kMostTermsInSplit = 1 << 25;

using Counts = std::vector<uint32_t>;

// How a head is cut.
struct Cut {
  uint32_t strips = 1, slabs = 1;
};

// The weights must go from the sums' registers into the left operand's without leaving their lane.
MatrixShape UnitFor(const AttentionWorkload& w, const DeviceCaps& caps) {
  const MatrixShape unit = FindMatrix(w.scores, caps);
  const bool suits = unit.lanes.parts != 0 && unit.lanes.operand_run == unit.lanes.sum_run &&
                     unit.n == unit.k && unit.operand == w.scores.operand &&
                     unit.operand == w.context.operand && w.scores.k <= kDeepestMatrixHead;
  return suits ? unit : MatrixShape{};
}

void Add(const AttentionWorkload& w, AttentionConfig config, const DeviceCaps& caps, Configs& configs) {
  const AttentionLayout layout = LayOut(w.scores, w.context, config, caps);
  const uint32_t issued = RoundUp(layout.invocations, static_cast<uint32_t>(caps.costs->issue_width));
  if (layout.invocations > std::min(caps.max_invocations, kMostInvocations) ||
      layout.SharedBytes() > caps.max_shared_bytes || layout.registers > caps.max_registers ||
      layout.registers * issued > caps.unit_registers)
    return;
  // Should a driver unroll nothing, the loops turn at most twice for each term of an invocation.
  const int64_t terms = int64_t{layout.depth} * config.slabs + layout.width;
  const int64_t turns_per_key = 2 * config.held_rows * terms / config.parts + 1;
  const int64_t longest = std::min(
      {(caps.max_loop_turns - kSpareLoopTurns) / turns_per_key, kMostKeysInSplit, kMostTermsInSplit / terms});
  const int64_t workgroups = w.scores.batch * CeilDiv<int64_t>(w.scores.m, config.rows) * config.strips;
  for (config.splits = 1; config.splits <= kMostSplits; config.splits *= 2) {
    const int64_t keys = RoundUp<int64_t>(CeilDiv<int64_t>(w.scores.n, config.splits), config.chunk);
    if (keys > longest) continue;
    if (w.may_split || config.splits == w.context.splits) configs.emplace_back(config);
    const bool is_full = workgroups * config.splits * 2 > kWorkgroupsToFillUnit * caps.compute_units;
    if (w.may_split && (is_full || keys <= config.chunk)) break;
  }
}

void AddMatrixConfigs(const AttentionWorkload& w, const MatrixShape& unit, Cut cut, const DeviceCaps& caps,
                      Configs& configs) {
  const bool small = caps.small_kernels;
  const uint32_t lines = unit.m * unit.lanes.parts / caps.subgroup_size;
  for (const uint32_t units : small ? Counts{1} : Counts{1, 2}) {
    for (const uint32_t subgroups : small ? Counts{4} : Counts{2, 3, 4, 6, 8}) {
      for (const uint32_t steps : small ? Counts{1} : Counts{1, 2, 3, 4, 5}) {
        const uint32_t rows = subgroups * units * unit.m, chunk = steps * unit.n;
        if (chunk - unit.n < w.scores.n)
          Add(w, {rows, chunk, units * lines, unit.lanes.parts, 1, unit, cut.strips, cut.slabs}, caps,
              configs);
      }
    }
  }
}

void AddPlainConfigs(const AttentionWorkload& w, Cut cut, const DeviceCaps& caps, Configs& configs) {
  constexpr uint32_t kRun = 4;
  const bool small = caps.small_kernels;
  for (const uint32_t held : small ? Counts{1} : Counts{1, 2, 4, 8}) {
    for (const uint32_t parts : {4, 8, 16}) {
      for (const uint32_t invocations :
           {kFewestPlainInvocations, 2 * kFewestPlainInvocations, kMostInvocations}) {
        for (const uint32_t runs : small ? Counts{1} : Counts{1, 2})
          Add(w, {invocations / parts * held, parts * kRun * runs, held, parts, 1, {}, cut.strips, cut.slabs},
              caps, configs);
      }
    }
  }
}

// For a head that no workgroup has room for.
std::vector<Cut> SmallCuts(const AttentionWorkload& w, const DeviceCaps& caps) {
  const auto pieces = [](int64_t size, const Counts& lengths) {
    std::set<uint32_t> counts;
    for (const uint32_t length : lengths) counts.insert(CeilDiv<uint32_t>(size, length));
    return counts;
  };
  std::vector<Cut> cuts;
  for (const uint32_t strips :
       pieces(w.context.n, caps.small_kernels ? Counts{128} : Counts{64, 128, 256, 512})) {
    for (const uint32_t slabs : pieces(w.scores.k, caps.small_kernels ? Counts{32} : Counts{32, 64, 128}))
      cuts.push_back({strips, slabs});
  }
  return cuts;
}

}  // namespace

Configs CandidatesOf(const AttentionWorkload& w, const DeviceCaps& caps) {
  Configs configs;
  if (std::max(w.scores.k, w.context.n) > kLargestHead) return configs;
  // Each strip repeats the first product, so there are only as many as the registers need.
  const MatrixShape unit = UnitFor(w, caps);
  for (uint32_t strips = 1; unit.m != 0 && configs.empty() && strips <= kMostStripsOfWholeHead; ++strips)
    AddMatrixConfigs(w, unit, {strips}, caps, configs);
  if (unit.m != 0 && configs.empty()) {
    for (const Cut cut : SmallCuts(w, caps)) AddMatrixConfigs(w, unit, cut, caps, configs);
  }
  if (configs.empty()) AddPlainConfigs(w, {}, caps, configs);
  if (configs.empty()) {
    for (const Cut cut : SmallCuts(w, caps)) AddPlainConfigs(w, cut, caps, configs);
  }
  return configs;
}

double Cycles(const AttentionWorkload& w, const AttentionConfig& config, const DeviceCaps& caps) {
  const CostProfile& p = *caps.costs;
  const AttentionCosts& q = config.UsesMatrix() ? p.matrix_attention : p.plain_attention;
  const AttentionLayout layout = LayOut(w.scores, w.context, config, caps);
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  const double workgroups =
      real(w.scores.batch * CeilDiv<int64_t>(w.scores.m, config.rows)) * config.splits * config.strips;
  const double wanted =
      layout.registers + q.mask_registers * w.weighing.bytes * config.held_rows * config.chunk / config.parts;
  const double registers = std::min<double>(wanted * q.register_factor, caps.max_registers);
  const Occupancy occupancy(workgroups, layout.invocations,
                            std::min(caps.unit_registers / registers / layout.invocations,
                                     p.shared_memories * caps.max_shared_bytes / layout.SharedBytes()),
                            caps);

  // One invocation's instructions, and the unit's traffic, for a chunk.
  const double held = config.held_rows, scores = held * config.chunk / config.parts,
               sums = held * layout.width / config.parts, depth = layout.depth * config.slabs,
               line = depth + layout.width;
  // Queries in slabs are loaded again for each chunk.
  const double elements = config.chunk * line + (config.slabs > 1 ? config.rows * depth : 0);
  const double steps = config.slabs > 1 ? config.slabs + layout.width / layout.panel : 1;
  const double loaded = elements / layout.invocations;
  const double fused =
      (depth * ExtraInstructions(w.keys, p) + layout.width * ExtraInstructions(w.values, p)) / line;
  // Under a causal mask the mean workgroup has this share of the longest one's chunks, of which few need the
  // mask.
  const double share = w.is_causal ? std::min(0.5 + 0.5 * config.rows / real(w.scores.n), 1.0) : 1;
  const double masked = w.is_causal ? std::min(config.rows / (share * real(w.scores.n)), 1.0) : 1;
  const double weighing = masked * (w.weighing.instructions + q.mask_issue * w.weighing.loads);
  const double issue = q.chunk_issue * steps + held * q.row_issue + sums + loaded * (q.load_issue + fused) +
                       scores * (q.score_issue + weighing + line * (q.term_issue + q.read_issue / held));
  const double memory = elements * StorageBits(w.scores.operand) / 8 *
                        std::max(occupancy.load / q.busy_byte_rate, 1 / p.idle_byte_rate);
  const double per_queue = std::ceil(occupancy.together * layout.invocations / p.issue_width);
  const double waits =
      q.chunk_latency * steps * (fused > 0 ? 3 : 1) + (w.weighing.loads > 0 ? masked * q.mask_latency : 0);
  // The subgroups of one workgroup keep in step, and so do not hide each other's waits.
  const double alone =
      waits + issue * (q.exposed_share + q.lockstep_share * std::ceil(layout.invocations / p.issue_width));
  const double chunk = Overlapped(alone, per_queue * issue, occupancy.together * memory);
  const double chunks = real(CeilDiv<int64_t>(w.scores.n, int64_t{config.chunk} * config.splits));
  const double squeezed = wanted > q.roomy_registers ? q.squeezed_factor : 1;
  const double longest_rounds = occupancy.rounds * share + (1 - share) * q.straggler_share;
  const double cycles =
      squeezed * (longest_rounds * chunks * chunk +
                  occupancy.rounds * (q.finish_latency + per_queue * sums * q.result_issue));
  if (config.splits == 1) return p.dispatch_latency + cycles;
  const double partials =
      real(w.context.batch * w.context.m * w.context.n) * config.splits / caps.compute_units;
  return p.dispatch_latency + cycles + q.split_latency + partials * q.partial_sum_cycles;
}

}  // namespace tosavk::compiler
