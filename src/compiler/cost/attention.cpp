// The configs of attention that fit a device, and their times.
#include <algorithm>
#include <set>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"
#include "compiler/cost/layout/attention.h"

namespace tosavk::compiler {
namespace {

// Matrix units truncate as they add, so a longer sum would lose too much.
constexpr int64_t kDeepestMatrixHead = 1024;
// Keeps the sizes of a layout within 32 bits.
constexpr int64_t kLargestHead = 1 << 16;
constexpr uint32_t kMostSplits = 64, kFewestPlainInvocations = 64, kMostInvocations = 256;
// Where a whole head needs more, head blocks are faster.
constexpr uint32_t kMostValueBlocksOfWholeHead = 2;
// Keys are split only while the device has fewer workgroups than this for each compute unit.
constexpr int64_t kWorkgroupsToFillUnit = 4;
// Dispatches can be cut only between workgroups, so one must stay far short of a watchdog.
constexpr int64_t kMostKeysInSplit = 1 << 16, kMostTermsInSplit = 1 << 25;

using Counts = std::vector<uint32_t>;

// How a head is cut.
struct Cut {
  uint32_t value_blocks = 1, head_blocks = 1;
};

MatrixShape FragmentFor(const AttentionWorkload& w, const DeviceCaps& caps) {
  const MatrixShape fragment = FindMatrix(w.scores, caps);
  const bool suits = ScoreFragmentOf(fragment) && fragment.operand == w.scores.operand &&
                     fragment.operand == w.context.operand && w.scores.k <= kDeepestMatrixHead;
  return suits ? fragment : MatrixShape{};
}

void Add(const AttentionWorkload& w, AttentionConfig config, const DeviceCaps& caps, Configs& configs) {
  const AttentionLayout layout = LayOut(w.scores, w.context, config, caps);
  const uint32_t issued = RoundUp(layout.invocations, static_cast<uint32_t>(caps.costs->issue_width));
  if (layout.invocations > std::min(caps.max_invocations, kMostInvocations) ||
      layout.SharedBytes() > caps.max_shared_bytes || layout.registers > caps.max_registers ||
      layout.registers * issued > caps.unit_registers)
    return;
  // Should a driver unroll nothing, the loops iterate at most twice for each term of an invocation.
  const int64_t terms = int64_t{layout.depth} * config.head_blocks + layout.width;
  const int64_t iterations_per_key = 2 * config.held_rows * terms / config.threads_per_row + 1;
  const int64_t longest =
      std::min({(caps.max_shader_iterations - kSpareShaderIterations) / iterations_per_key, kMostKeysInSplit,
                kMostTermsInSplit / terms});
  const int64_t workgroups = w.scores.batch * CeilDiv<int64_t>(w.scores.m, config.rows) * config.value_blocks;
  for (config.splits = 1; config.splits <= kMostSplits; config.splits *= 2) {
    const int64_t keys = RoundUp<int64_t>(CeilDiv<int64_t>(w.scores.n, config.splits), config.chunk);
    if (keys > longest) continue;
    if (w.may_split || config.splits == w.context.splits) configs.emplace_back(config);
    const bool is_full = workgroups * config.splits * 2 > kWorkgroupsToFillUnit * caps.compute_units;
    if (w.may_split && (is_full || keys <= config.chunk)) break;
  }
}

void AddMatrixConfigs(const AttentionWorkload& w, const MatrixShape& fragment, Cut cut,
                      const DeviceCaps& caps, Configs& configs) {
  const bool small = caps.small_kernels;
  const ScoreFragment held = ScoreFragmentOf(fragment).value();
  for (const uint32_t fragments : small ? Counts{1} : Counts{1, 2}) {
    for (const uint32_t subgroups : small ? Counts{4} : Counts{2, 3, 4, 6, 8}) {
      for (const uint32_t steps : small ? Counts{1} : Counts{1, 2, 3, 4, 5}) {
        const uint32_t rows = subgroups * fragments * held.queries, chunk = steps * fragment.k;
        if (chunk - fragment.k < w.scores.n)
          Add(w,
              {rows, chunk, fragments * held.held_rows, held.scores.lanes, 1, fragment, cut.value_blocks,
               cut.head_blocks},
              caps, configs);
      }
    }
  }
}

void AddPlainConfigs(const AttentionWorkload& w, Cut cut, const DeviceCaps& caps, Configs& configs) {
  constexpr uint32_t kRun = 4;
  const bool small = caps.small_kernels;
  for (const uint32_t held : small ? Counts{1} : Counts{1, 2, 4, 8}) {
    for (const uint32_t threads_per_row : {4, 8, 16}) {
      for (const uint32_t invocations :
           {kFewestPlainInvocations, 2 * kFewestPlainInvocations, kMostInvocations}) {
        for (const uint32_t runs : small ? Counts{1} : Counts{1, 2})
          Add(w,
              {invocations / threads_per_row * held,
               threads_per_row * kRun * runs,
               held,
               threads_per_row,
               1,
               {},
               cut.value_blocks,
               cut.head_blocks},
              caps, configs);
      }
    }
  }
}

// For a head that no workgroup has room for.
std::vector<Cut> SmallCuts(const AttentionWorkload& w, const DeviceCaps& caps) {
  const auto block_counts = [](int64_t size, const Counts& lengths) {
    std::set<uint32_t> counts;
    for (const uint32_t length : lengths) counts.insert(CeilDiv<uint32_t>(size, length));
    return counts;
  };
  std::vector<Cut> cuts;
  for (const uint32_t value_blocks :
       block_counts(w.context.n, caps.small_kernels ? Counts{128} : Counts{64, 128, 256, 512})) {
    for (const uint32_t head_blocks :
         block_counts(w.scores.k, caps.small_kernels ? Counts{32} : Counts{32, 64, 128}))
      cuts.push_back({value_blocks, head_blocks});
  }
  return cuts;
}

}  // namespace

Configs CandidatesOf(const AttentionWorkload& w, const DeviceCaps& caps) {
  Configs configs;
  if (std::max(w.scores.k, w.context.n) > kLargestHead) return configs;
  // Each value block repeats the first product, so there are only as many as the registers need.
  const MatrixShape fragment = FragmentFor(w, caps);
  for (uint32_t value_blocks = 1;
       fragment.m != 0 && configs.empty() && value_blocks <= kMostValueBlocksOfWholeHead; ++value_blocks)
    AddMatrixConfigs(w, fragment, {value_blocks}, caps, configs);
  if (fragment.m != 0 && configs.empty()) {
    for (const Cut cut : SmallCuts(w, caps)) AddMatrixConfigs(w, fragment, cut, caps, configs);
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
      real(w.scores.batch * CeilDiv<int64_t>(w.scores.m, config.rows)) * config.splits * config.value_blocks;
  const double wanted = layout.registers + q.mask_registers * w.score_mod.bytes * config.held_rows *
                                               config.chunk / config.threads_per_row;
  const double registers = std::min<double>(wanted * q.register_factor, caps.max_registers);
  const double room = RoomForWorkgroups(registers, layout.invocations, layout.SharedBytes(), caps);
  const Occupancy occupancy(workgroups, layout.invocations, room, caps);

  // One invocation's instructions, and the compute unit's traffic, for a chunk.
  const double held = config.held_rows, scores = held * config.chunk / config.threads_per_row,
               sums = held * layout.width / config.threads_per_row, depth = layout.depth * config.head_blocks,
               line = depth + layout.width;
  // With several head blocks, the queries are loaded again for each chunk.
  const double elements = config.chunk * line + (config.head_blocks > 1 ? config.rows * depth : 0);
  const double steps = config.head_blocks > 1 ? config.head_blocks + layout.width / layout.value_tile : 1;
  const double loaded = elements / layout.invocations;
  const double fused =
      (depth * ExtraInstructions(w.keys, p) + layout.width * ExtraInstructions(w.values, p)) / line;
  // Under a causal mask the mean workgroup has this share of the longest one's chunks, of which few need the
  // mask.
  const double share = w.is_causal ? std::min(0.5 + 0.5 * config.rows / real(w.scores.n), 1.0) : 1;
  const double masked = w.is_causal ? std::min(config.rows / (share * real(w.scores.n)), 1.0) : 1;
  const double score_mod = masked * (w.score_mod.instructions + q.mask_issue * w.score_mod.loads);
  const double issue = q.chunk_issue * steps + held * q.row_issue + sums + loaded * (q.load_issue + fused) +
                       scores * (q.score_issue + score_mod + line * (q.term_issue + q.read_issue / held));
  const double memory = elements * StorageBits(w.scores.operand) / 8 *
                        std::max(occupancy.load / q.busy_byte_rate, 1 / p.idle_byte_rate);
  const double per_queue = std::ceil(occupancy.together * layout.invocations / p.issue_width);
  const double waits =
      q.chunk_latency * steps * (fused > 0 ? 3 : 1) + (w.score_mod.loads > 0 ? masked * q.mask_latency : 0);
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
