#include "compiler/cost/model.h"

#include <algorithm>
#include <array>

#include "compiler/cost/families.h"

namespace tosavk::compiler {
namespace {

// A full search of tilings takes a millisecond or two. A model repeats a few shapes many times, and a graph
// that does not must still be refused in good time.
constexpr size_t kFullSearches = 256;

// So many of the best tilings of the bare product are tried with its fused work: with splits and without,
// and with a direct feed, which may repeat that work, and without.
constexpr size_t kShortlisted = 16;
// For a class of shapes, so many of those that are best at the typical size are judged over the whole class.
constexpr size_t kJudgedOverClass = 256;

void Scale(int64_t& size, double factor) {
  size = std::max<int64_t>(std::llround(static_cast<double>(size) * factor), 1);
}

// `place` goes from -1 for the smallest shapes of the class to 1 for the largest.
ProductWorkload At(ProductWorkload w, double place) {
  Scale(w.shape.batch, std::pow(w.spread.batch, place));
  Scale(w.shape.m, std::pow(w.spread.m, place));
  Scale(w.shape.n, std::pow(w.spread.n, place));
  return w;
}

AttentionWorkload At(AttentionWorkload w, double place) {
  Scale(w.scores.batch, std::pow(w.spread.batch, place));
  Scale(w.scores.m, std::pow(w.spread.m, place));
  Scale(w.scores.n, std::pow(w.spread.n, place - 1));  // The keys are the most of the class.
  w.context.batch = w.scores.batch;
  w.context.m = w.scores.m;
  w.context.k = w.scores.n;
  return w;
}

// A geometric mean. The best tiles for one size fill the device exactly once, and take twice as long for a
// size that is a little larger.
double CyclesOverClass(const auto& workload, const auto& config, const DeviceCaps& caps) {
  if (workload.spread == Spread()) return Cycles(workload, config, caps);
  constexpr std::array kPlaces = {-0.8, -0.4, 0.0, 0.4, 0.8};
  double product = 1;
  for (const double place : kPlaces) product *= Cycles(At(workload, place), config, caps);
  return std::pow(product, 1.0 / kPlaces.size());
}

}  // namespace

double RoomForWorkgroups(double registers, uint32_t invocations, uint32_t shared_bytes,
                         const DeviceCaps& caps) {
  return std::min(caps.unit_registers / registers / invocations,
                  caps.costs->shared_memories * caps.max_shared_bytes / shared_bytes);
}

Occupancy::Occupancy(double workgroups, double invocations, double room, const DeviceCaps& caps) {
  const double per_unit = workgroups / caps.compute_units, share = caps.costs->whole_round_share;
  busiest = std::ceil(per_unit);
  together = std::clamp(std::floor(std::min(room, caps.unit_invocations / invocations)), 1.0, busiest);
  rounds = share * std::ceil(busiest / together) + (1 - share) * busiest / together;
  load = per_unit / busiest;
}

std::vector<KernelConfig> Candidates(const Workload& workload, const DeviceCaps& caps) {
  return std::visit([&](const auto& family) { return CandidatesOf(family, caps); }, workload);
}

double EstimateCycles(const Workload& workload, const KernelConfig& config, const DeviceCaps& caps) {
  return std::visit(
      Overloaded{
          [&](const PointwiseWorkload& w) { return Cycles(w, std::get<PointwiseConfig>(config), caps); },
          [&](const RowWorkload& w) { return Cycles(w, std::get<RowConfig>(config), caps); },
          [&](const MatVecWorkload& w) { return Cycles(w, std::get<MatVecConfig>(config), caps); },
          [&](const ProductWorkload& w) { return CyclesOverClass(w, std::get<Tiling>(config), caps); },
          [&](const AttentionWorkload& w) {
            return CyclesOverClass(w, std::get<AttentionConfig>(config), caps);
          }},
      workload);
}

int64_t SplitsOf(const KernelConfig& config) {
  if (const auto* tiling = std::get_if<Tiling>(&config)) return tiling->splits;
  if (const auto* attention = std::get_if<AttentionConfig>(&config)) return attention->splits;
  return std::holds_alternative<RowConfig>(config) ? std::get<RowConfig>(config).splits : 1;
}

const std::vector<KernelConfig>& CostModel::Shortlist(const ProductWorkload& workload) {
  const FixedContraction& shape = workload.shape;
  // An integer product's rescaling can take longer than its sum, and then other tilings win. Rounding it
  // keeps the lists few.
  const auto rounded = [&](double work) {
    return IsFloat(shape.operand) || work < 1 ? 0 : std::exp2(std::round(2 * std::log2(work)) / 2);
  };
  const Work epilogue{.instructions = rounded(workload.epilogue.instructions),
                      .loads = rounded(workload.epilogue.loads)};
  const auto [entry, added] =
      shortlists_.try_emplace({shape, workload.spread, epilogue.instructions, epilogue.loads});
  if (!added) return entry->second;
  const Work load{.loads = 1, .bytes = StorageBits(shape.operand) / 8.0};
  const ProductWorkload bare{shape, load, load, epilogue, /*may_split=*/true, workload.spread};
  const Configs all =
      CandidatesOf(bare, caps_, shortlists_.size() <= kFullSearches ? Search::kFull : Search::kQuick);
  std::vector<std::pair<double, size_t>> ranked;
  for (const KernelConfig& config : all)
    ranked.emplace_back(Cycles(bare, std::get<Tiling>(config), caps_), ranked.size());
  std::ranges::sort(ranked);
  if (bare.spread != Spread()) {
    size_t judged_split = 0, judged_unsplit = 0;
    for (auto& [cycles, i] : ranked) {
      const bool is_judged = ++(SplitsOf(all[i]) > 1 ? judged_split : judged_unsplit) <= kJudgedOverClass / 2;
      cycles = is_judged ? EstimateCycles(bare, all[i], caps_) : INFINITY;
    }
    std::ranges::sort(ranked);
  }
  size_t taken[2][2] = {};
  for (const auto& [cycles, i] : ranked) {
    const auto& t = std::get<Tiling>(all[i]);
    if (++taken[t.splits > 1][t.feed == Feed::kDirect] <= kShortlisted) entry->second.push_back(t);
  }
  return entry->second;
}

Choice CostModel::Choose(const Workload& workload) {
  const auto* product = std::get_if<ProductWorkload>(&workload);
  const bool searches = product && !product->shape.tiling;
  const Configs listed = searches ? Configs() : Candidates(workload, caps_);
  const bool has_rule = !std::holds_alternative<AttentionWorkload>(workload);
  Choice best{.cycles = INFINITY};
  double to_beat = INFINITY;
  for (const KernelConfig& config : searches ? Shortlist(*product) : listed) {
    if (searches && !product->may_split && SplitsOf(config) > 1) continue;
    const double cycles = EstimateCycles(workload, config, caps_);
    if (cycles >= to_beat) continue;
    // The model's own error is larger than a small gain over a rule of thumb. A product's is the tiling that
    // is best without its fused work.
    const bool is_rule = has_rule && std::isinf(to_beat);
    to_beat = is_rule ? cycles * (1 - caps_.costs->least_gain) : cycles;
    best = {config, cycles};
    // The estimate only weighs fusion. The others are for the tuner.
    if (std::holds_alternative<MatVecWorkload>(workload)) break;
  }
  return best;
}

}  // namespace tosavk::compiler
