// The cost model. Its constants are cycles and bytes per cycle of one compute unit, fitted to the
// output of bench/tiles.cpp on an NVIDIA H100. Only the order of its estimates matters.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "compiler/tiling.h"

namespace tosavk::compiler {
namespace {

constexpr double kUnitInvocations = 2048;
constexpr double kIssueWidth = 128;  // Invocations that a unit serves at once, in four queues.

constexpr double kMatrixBytesPerCycle = 1370, kProductsPerCycle = 72;
constexpr double kSharedBytesPerCycle = 76, kBroadcastBytesPerCycle = 283;
// From the last cache: when all units load, and when few do.
constexpr double kBusyBytesPerCycle = 21, kIdleBytesPerCycle = 66;
constexpr double kStepLatency = 920, kFinishLatency = 1520, kPassLatency = 266, kDispatchLatency = 3530;

// Costs that overlap, but not fully. Quicker than std::hypot, whose care these sizes do not need.
double Overlapped(double a, double b, double c = 0) { return std::sqrt(a * a + b * b + c * c); }

// The cycles that a unit spends on one workgroup, and those that the workgroup takes on an idle unit.
struct Cost {
  double throughput, latency;

  double With(double workgroups) const { return Overlapped(latency, workgroups * throughput); }
};

double OperandBytes(const TileLayout& layout) { return StorageBits(layout.shared_type) / 8.0; }

Cost StepCost(const Tiling& t, const TileLayout& layout, double together, double occupied) {
  const double bytes = OperandBytes(layout), products = 1.0 * t.m * t.n * t.k,
               loaded = (t.m + t.n) * t.k * bytes;
  const double flushing = layout.flushes ? 1 + 53 / (bytes * t.k / t.slices) : 1;
  const double multiply = t.UsesMatrix() ? products * bytes / kMatrixBytesPerCycle * flushing
                                         : products * bytes / 4 / kProductsPerCycle;
  const double rounds = layout.invocations / kIssueWidth;
  const double issue = (std::ceil(loaded / 16 / layout.invocations) * 7.8 + 36) * rounds;
  const double imbalance = std::ceil(rounds * together) / (rounds * together);
  const double operands = products * (1.0 / t.worker_m + 1.0 / t.worker_n) * bytes;
  const double shared = operands / (t.UsesMatrix() ? kSharedBytesPerCycle : kBroadcastBytesPerCycle) +
                        loaded / kSharedBytesPerCycle;
  // Short rows use only part of each cache line that they touch.
  const double memory =
      loaded * (1 + 10 / (t.k * bytes)) * std::max(occupied / kBusyBytesPerCycle, 1 / kIdleBytesPerCycle);
  return {Overlapped((multiply + issue) * imbalance, shared, memory),
          kStepLatency + ((t.UsesMatrix() ? 0.48 : 0.17) * multiply + issue) / rounds};
}

Cost FinishCost(const Tiling& t, const TileLayout& layout) {
  const double results = 1.0 * t.m * t.n, passes = 1.0 * t.m / layout.staged_rows;
  return {results * (0.15 + 0.14 * t.slices),
          kFinishLatency + kPassLatency * passes + 3.1 * results * t.slices / layout.invocations};
}

}  // namespace

Registers EstimateRegisters(const Contraction& c, const Tiling& t, const TileLayout& layout) {
  const double words = OperandBytes(layout) / 4;
  const double sums = 1.0 * t.m * t.n * t.slices * (c.result == DType::kInt48 ? 2 : 1) / layout.invocations;
  const double prefetched = (t.m + t.n) * t.k * words / layout.invocations;
  const double lanes = t.worker_m * t.worker_n / sums, terms = layout.flushes ? t.k / t.slices : t.matrix.k;
  const double operands =
      t.UsesMatrix() ? (t.worker_n + t.matrix.m) * terms * words / lanes : 4.0 * (t.worker_n + 1);
  const double least = 24 + sums + 1.5 * prefetched + operands;
  // Drivers keep a second set of operands in flight.
  const double spare = t.UsesMatrix() ? (t.worker_n + t.matrix.m) / 8.0 : operands;
  return {least, std::min(least + spare, kMostRegisters)};
}

double EstimateCycles(const Contraction& c, const Tiling& t, const DeviceCaps& caps) {
  const TileLayout layout = LayOut(c, t, caps);
  const auto parts = [](int64_t whole, double part) { return std::ceil(static_cast<double>(whole) / part); };
  const double steps = parts(c.k, 1.0 * t.splits * t.k), splits = parts(c.k, steps * t.k);
  const double per_unit =
      static_cast<double>(c.batch) * splits * parts(c.m, t.m) * parts(c.n, t.n) / caps.compute_units;

  const double registers = EstimateRegisters(c, t, layout).wanted;
  const double room =
      std::min({kUnitRegisters / registers / layout.invocations, kUnitInvocations / layout.invocations,
                4.5 * caps.max_shared_bytes / layout.SharedBytes()});
  const double busiest = std::ceil(per_unit), together = std::clamp(std::floor(room), 1.0, busiest);
  // A last round that is not full is somewhat quicker than one that is.
  const double rounds = 0.32 * std::ceil(busiest / together) + 0.68 * busiest / together;

  // A driver that has to economize on registers schedules worse.
  const double squeezed = registers * RoundUp(layout.invocations, 128) > kUnitRegisters ? 1.1 : 1;
  // A workgroup that is alone on its unit leaves the matrix units idle while it stores its results.
  const double exposed = together == 1 && busiest > 1 && t.UsesMatrix() ? 1.5 : 1;
  const double cycles = squeezed * rounds *
                        (steps * StepCost(t, layout, together, per_unit / busiest).With(together) +
                         exposed * FinishCost(t, layout).With(together));
  const double partial_sums = splits * static_cast<double>(c.batch) * static_cast<double>(c.m * c.n);
  return splits == 1 ? cycles : cycles + kDispatchLatency + 0.6 * partial_sums / caps.compute_units;
}

Tiling ChooseTiling(const Contraction& contraction, const DeviceCaps& caps, Search search) {
  const std::vector<Tiling> tilings = CandidateTilings(contraction, caps, search);
  std::vector<double> cycles;
  for (const Tiling& tiling : tilings) cycles.push_back(EstimateCycles(contraction, tiling, caps));
  return tilings[std::ranges::min_element(cycles) - cycles.begin()];
}

}  // namespace tosavk::compiler
