// Pointwise, window and row kernels, which take each element from memory to registers and back.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"
#include "compiler/cost/layout/row.h"
#include "compiler/legalize/legalize.h"

namespace tosavk::compiler {
namespace {

// Narrower vectors than this are not a rule of thumb, along a row and across rows.
constexpr int64_t kNarrowestVector = 4, kNarrowestAcross = 2;
// Workgroups on each compute unit that hide the latency of a window's loads.
constexpr int64_t kWindowWorkgroups = 2;
constexpr int64_t kUsualWindow = 3;  // The side of those that the profile speaks of.

// The most invocations of a row kernel, where it holds rows in registers.
constexpr int64_t kLargeWorkgroup = 1024;
// Lines that lie side by side in a workgroup, so that a load takes whole sectors of memory.
constexpr int64_t kLinesSideBySide = 8;
// Across rows, an invocation's loads of so many vectors take less time than an exchange would.
constexpr int64_t kFewestVectorsAcross = 4;
// With workgroups for less than one in so many compute units, wide loads no longer pay.
constexpr int64_t kIdleShare = 4;
// Invocations that share a row, at least: where rows are few, and where they fill the device.
constexpr int64_t kThreadsForFewRows = 32, kThreadsForManyRows = 8;
// The iterations of an invocation, along a row and across rows, past which it gets help in any case.
constexpr int64_t kMostIterations = 64, kMostIterationsAcross = 512;

void AddNew(Configs& configs, const KernelConfig& config) {
  if (std::ranges::find(configs, config) == configs.end()) configs.push_back(config);
}

// The most vectors of `width`, up to `most`, that an invocation can take along the patch axis.
int64_t PatchRows(const PatchAxis& axis, int64_t width, int64_t most, const DeviceCaps& caps) {
  if (caps.small_kernels || axis.stride % width != 0) return 1;
  constexpr int64_t kRegistersOfElement = 3;
  const int64_t elements = std::min(axis.most_elements, PowerBelow(caps.max_registers / kRegistersOfElement));
  most = std::max<int64_t>(std::min({most, axis.most_rows, elements / width}), 1);
  if (axis.gain == PatchGain::kTranspose) return std::gcd(axis.size, PowerBelow(most));
  while (!axis.overlaps && axis.size % most != 0) --most;
  return most;
}

// Dense windows share most of their loads, so a tall patch beats a wide one. None if the windows are small
// and would then leave the device idle.
std::optional<PointwiseConfig> TallPatch(const PointwiseWorkload& w, const DeviceCaps& caps) {
  if (!w.patch.is_dense || caps.small_kernels) return std::nullopt;
  const int64_t enough = int64_t{caps.compute_units} * kPointwiseInvocations * 3 / 4;
  std::optional<PointwiseConfig> config;
  for (const int64_t wanted : {kNarrowestVector, kNarrowestAcross}) {
    const int64_t width = std::min(std::max(wanted, w.narrowest), w.widest);
    config = {width, PatchRows(w.patch, width, w.patch.most_rows, caps)};
    if (config->rows < kUsualWindow) return std::nullopt;
    if (w.count / width / config->rows >= enough) return config;
  }
  return w.serial_iterations > 1 ? config : std::nullopt;
}

PointwiseConfig RuleOfThumb(const PointwiseWorkload& w, const DeviceCaps& caps) {
  if (const std::optional<PointwiseConfig> tall = TallPatch(w, caps)) return *tall;
  const int64_t full =
      int64_t{caps.compute_units} * kPointwiseInvocations * (w.serial_iterations > 0 ? kWindowWorkgroups : 1);
  // With too little work to fill the device, shorter invocations finish sooner.
  int64_t width = w.widest;
  while (width > std::max(kNarrowestVector, w.narrowest) && w.count / width < full) width /= 2;
  const int64_t most = w.serial_iterations == 0 ? w.patch.most_rows : w.count / width / full;
  return {width, PatchRows(w.patch, width, most, caps)};
}

int64_t LargestRowWorkgroup(int64_t wanted, const DeviceCaps& caps) {
  constexpr int64_t kRowRegisters = 64;
  return PowerBelow(std::min<int64_t>({wanted, caps.max_invocations, caps.unit_registers / kRowRegisters}));
}

// A window that is written out has all its taps and weights in registers at once.
bool HoldsWindow(const RowWorkload& w, int64_t width, int64_t invocations, const DeviceCaps& caps) {
  const auto elements = static_cast<double>(CountOf({w.domain.outer, w.domain.length, w.domain.inner}));
  const int64_t registers = std::min<int64_t>(caps.max_registers, caps.unit_registers / invocations);
  return w.serial_iterations != 1 ||
         w.work.loads / elements * static_cast<double>(width) <= static_cast<double>(registers);
}

// Invocations for a line: enough to hold it in registers if it is needed again, and to fill the device.
RowConfig RuleOfThumb(const RowWorkload& w, const DeviceCaps& caps) {
  const FixedDomain& domain = w.domain;
  const bool across = domain.inner > 1, revisits = w.passes > 1;
  const int64_t full = int64_t{caps.compute_units} * caps.unit_invocations / 2;
  const int64_t most = LargestRowWorkgroup(revisits ? kLargeWorkgroup : kUsualWorkgroup, caps);
  RowConfig config{.width = std::gcd(w.widest, across ? domain.inner : domain.length), .invocations = 1};
  // Lines that are needed again cannot be split, so only narrower ones can give each compute unit a
  // workgroup.
  const auto leaves_idle = [&](int64_t width) {
    return CountOf({domain.outer, domain.inner, domain.length}) / width < full / 4 ||
           (revisits &&
            domain.outer * domain.inner / width / kLinesSideBySide < caps.compute_units / kIdleShare);
  };
  while (across && config.width > kNarrowestAcross &&
         (leaves_idle(config.width) || !HoldsWindow(w, config.width, kUsualWorkgroup, caps)))
    config.width /= 2;
  const RowLayout alone = LayOut(domain, config, caps);
  const int64_t to_hold = PowerAbove(alone.iterations), to_fill = PowerAbove(CeilDiv(full, alone.lines));
  if (across) {
    config.invocations = std::min(most, kUsualWorkgroup);
    const int64_t fewest = w.serial_iterations == 0 ? kFewestVectorsAcross : 1;  // A window is work enough.
    const int64_t with_work = PowerBelow(std::max<int64_t>(alone.vectors / fewest, 1));
    const int64_t wanted =
        std::max({std::min(to_fill, with_work), revisits ? to_hold : 1, to_hold / kMostIterationsAcross});
    config.threads_per_row =
        std::min(wanted, config.invocations / std::min(PowerAbove(alone.lines), kLinesSideBySide));
  } else {
    const int64_t wanted = std::max(
        {revisits ? to_hold : std::min(to_hold, std::max(to_fill, to_hold / kMostIterations)),
         std::min(to_fill / 4, kSmallWorkgroup), to_fill > 1 ? kThreadsForFewRows : kThreadsForManyRows});
    config.threads_per_row = std::min({wanted, PowerAbove(alone.vectors), most});
    config.invocations = std::max(config.threads_per_row, kSmallWorkgroup);
  }
  return config;
}

// Enough splits to fill the device a few times, as long as each workgroup keeps plenty to do.
int64_t UsualSplits(const FixedDomain& domain, const DeviceCaps& caps) {
  // A workgroup does the first of these in about the time of a further dispatch.
  constexpr int64_t kMostUnsplit = 1 << 16, kLeastElements = 1 << 13;
  constexpr int64_t kColumns = 64, kWorkgroupsPerUnit = 4;
  const int64_t columns = std::min(domain.inner, kColumns);
  if (domain.length < kMostUnsplit / columns) return 1;
  const int64_t workgroups = SaturatingMul(domain.outer, CeilDiv(domain.inner, columns));
  return std::max<int64_t>(std::min(kWorkgroupsPerUnit * caps.compute_units / workgroups,
                                    domain.length / (kLeastElements / columns)),
                           1);
}

// Of a loaded element, on average.
double ElementBytes(const Stream& stream) {
  return static_cast<double>(kTensorAlignment) /
         static_cast<double>(std::max(stream.widest, kNarrowestVector));
}

}  // namespace

// A round of workgroups takes as long as one invocation, or as the compute unit's arithmetic or memory for
// all.
double Cycles(const Sweep& sweep, const DeviceCaps& caps) {
  const CostProfile& p = *caps.costs;
  const Occupancy occupancy(sweep.workgroups, sweep.invocations, INFINITY, caps);
  const double all = sweep.workgroups * sweep.invocations, loads = sweep.work.loads / all;
  const double instructions = p.start_instructions + sweep.work.instructions / all + loads +
                              p.vector_instructions * loads / sweep.width +
                              p.exchange_instructions * sweep.exchanges;
  const double trips = std::max(sweep.trips, loads / sweep.width / p.loads_in_flight);
  const double latency =
      trips * p.trip_latency + instructions * p.instruction_latency + sweep.exchanges * p.exchange_latency;
  const double issue = instructions * sweep.invocations / p.instruction_rate;
  const double fresh = sweep.bytes * std::max(occupancy.load / p.memory_byte_rate, 1 / p.lone_byte_rate);
  const double memory = (1 + p.short_run_bytes / sweep.run_bytes) *
                        std::max(fresh, sweep.work.bytes / p.cached_byte_rate) / sweep.workgroups;
  return p.dispatch_latency +
         Overlapped(occupancy.rounds * latency, occupancy.busiest * issue, occupancy.busiest * memory);
}

Configs CandidatesOf(const PointwiseWorkload& w, const DeviceCaps& caps) {
  Configs configs = {RuleOfThumb(w, caps)};
  const int64_t narrowest = std::min(std::max(w.narrowest, kNarrowestAcross), w.widest);
  for (int64_t width = w.widest; width >= narrowest; width /= 2) {
    for (int64_t most = w.patch.most_rows; most >= 1; most /= 2)
      AddNew(configs, PointwiseConfig{width, PatchRows(w.patch, width, most, caps)});
  }
  return configs;
}

Configs CandidatesOf(const RowWorkload& w, const DeviceCaps& caps) {
  constexpr int64_t kReach = 4;  // How far the others stray from the rule of thumb, each way.
  const RowConfig rule = RuleOfThumb(w, caps);
  const auto split = [&](int64_t splits) {
    RowConfig config = rule;
    config.splits = CeilDiv(w.domain.length, SplitLength(w.domain.length, splits).Pin());
    return config;
  };
  Configs configs = {w.may_split ? split(UsualSplits(w.domain, caps)) : rule};

  const bool across = w.domain.inner > 1;
  const int64_t most_iterations = std::max(LayOut(w.domain, rule, caps).iterations, kMostIterations);
  const int64_t most = LargestRowWorkgroup(kLargeWorkgroup, caps);
  for (int64_t width = std::gcd(w.widest, across ? w.domain.inner : w.domain.length); width >= rule.width;
       width /= 2) {
    for (int64_t threads_per_row = CeilDiv(rule.threads_per_row, kReach);
         threads_per_row <= std::min(rule.threads_per_row * kReach, most); threads_per_row *= 2) {
      const int64_t usual =
          across ? std::max(rule.invocations, threads_per_row * kLinesSideBySide) : kSmallWorkgroup;
      const RowConfig config{width, threads_per_row, std::clamp(usual, threads_per_row, most)};
      const RowLayout layout = LayOut(w.domain, config, caps);
      if (layout.iterations <= most_iterations && threads_per_row <= PowerAbove(layout.vectors) &&
          HoldsWindow(w, width, config.invocations, caps))
        AddNew(configs, config);
    }
  }
  for (int64_t splits = kReach; w.may_split && splits <= caps.compute_units * kReach; splits *= kReach)
    AddNew(configs, split(splits));
  return configs;
}

double Cycles(const PointwiseWorkload& w, const PointwiseConfig& config, const DeviceCaps& caps) {
  const auto rows = static_cast<double>(config.rows), width = static_cast<double>(config.width);
  const double items = static_cast<double>(w.count) / width / rows;
  Sweep sweep{.workgroups = std::ceil(items / kPointwiseInvocations),
              .invocations = kPointwiseInvocations,
              .width = width,
              .run_bytes = kPointwiseInvocations * width * ElementBytes(w),
              .work = w.work,
              .bytes = w.bytes,
              .trips = static_cast<double>(std::max<int64_t>(w.serial_iterations, 1))};
  if (w.patch.gain == PatchGain::kWindow) {
    const double wider = static_cast<double>(std::max(w.serial_iterations, kUsualWindow)) / kUsualWindow;
    const double overlap = w.patch.is_dense ? caps.costs->window_overlap : caps.costs->strided_overlap;
    const double unshared = 1 - (1 - (1 - overlap) / wider) * (rows - 1) / rows;
    sweep.work.loads *= unshared;
    sweep.work.bytes *= unshared;
  } else if (w.patch.gain == PatchGain::kTranspose) {
    sweep.width = rows;
    sweep.run_bytes = rows * rows * ElementBytes(w);
  }
  return Cycles(sweep, caps);
}

double Cycles(const RowWorkload& w, const RowConfig& config, const DeviceCaps& caps) {
  if (config.splits > 1) {
    RowWorkload first = w;
    first.domain = {w.domain.outer * config.splits, SplitLength(w.domain.length, config.splits).Pin(),
                    w.domain.inner};
    const double partials = static_cast<double>(first.domain.outer) * static_cast<double>(w.domain.inner);
    const RowWorkload second{{.work = {partials, partials, 4 * partials}, .bytes = 4 * partials},
                             {w.domain.outer, config.splits, w.domain.inner}};
    return Cycles(first, RuleOfThumb(first, caps), caps) + Cycles(second, RuleOfThumb(second, caps), caps);
  }
  const RowLayout layout = LayOut(w.domain, config, caps);
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  // A row that does not fit in registers is loaded, and its pointwise work done, for each pass.
  const double again = layout.iterations > 1 ? real(w.passes) : 1;
  // Invocations with no line or no vector of their own take as long as the others.
  const int64_t lines_per_group = config.invocations / config.threads_per_row;
  const double idle = real(layout.workgroups * lines_per_group) / real(layout.lines) *
                      real(layout.threads_per_row * layout.steps * layout.iterations) / real(layout.vectors);
  const double neighbours =
      real(layout.across ? std::min(lines_per_group, layout.lines) : layout.threads_per_row);
  return Cycles(Sweep{.workgroups = real(layout.workgroups),
                      .invocations = real(config.invocations),
                      .width = real(config.width),
                      .run_bytes = neighbours * real(config.width) * ElementBytes(w),
                      .work = {w.work.instructions * idle * (1 + again) / 2, w.work.loads * idle * again,
                               w.work.bytes * again},
                      .bytes = w.bytes * (1 + again) / 2,
                      .trips = again * real(layout.iterations) *
                               (w.serial_iterations > 1 ? real(w.serial_iterations * layout.steps) : 1),
                      .exchanges = real(w.rounds * (layout.across ? config.width : 1)) *
                                   std::log2(real(config.threads_per_row))},
                caps);
}

}  // namespace tosavk::compiler
