// The time of a tiled product: so many steps of the sum, and then the results' way out.
#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"
#include "compiler/cost/layout/tile.h"

namespace tosavk::compiler {
namespace {

constexpr double kSpilledFactor = 10;

// The cycles that a compute unit spends on one workgroup, and those that the workgroup takes on an idle one.
struct Cost {
  double throughput, latency;

  double With(double workgroups) const { return Overlapped(latency, workgroups * throughput); }
};

Cost StepCost(const ProductWorkload& w, const Tiling& t, const TileLayout& layout, const Occupancy& occupancy,
              const CostProfile& p) {
  const double bytes = StorageBits(layout.shared_type) / 8.0, products = 1.0 * t.m * t.n * t.k,
               loaded = (t.m + t.n) * t.k * bytes;
  const double flushing = layout.flushes ? 1 + p.flush_bytes / (bytes * t.k / t.local_splits) : 1;
  const double multiply = t.UsesMatrix() ? products * bytes / p.matrix_byte_rate * flushing
                                         : products * bytes / 4 / p.product_rate;
  const double rounds = layout.invocations / p.issue_width;
  const double loads = std::ceil(loaded / kTensorAlignment / layout.invocations);
  const double issue = (loads * p.load_issue + p.step_issue) * rounds;
  const double imbalance = std::ceil(rounds * occupancy.together) / (rounds * occupancy.together);
  const double operands = products * (1.0 / t.warp_m + 1.0 / t.warp_n) * bytes;
  const double shared =
      operands / (t.UsesMatrix() ? p.shared_byte_rate : p.broadcast_byte_rate) + loaded / p.shared_byte_rate;

  const double fused = (t.m * ExtraInstructions(w.a, p) + t.n * ExtraInstructions(w.b, p)) * t.k;
  const double fetched = (t.m * w.a.bytes + t.n * w.b.bytes) * t.k * bytes * 8 / StorageBits(w.shape.operand);
  const double memory = fetched * (1 + p.short_row_bytes / (t.k * bytes)) *
                        std::max(occupancy.load / p.busy_byte_rate, 1 / p.idle_byte_rate);
  const double stall = fused > 0 ? p.stall_latency + fused / layout.invocations * p.instruction_latency : 0;
  const double exposed = (t.UsesMatrix() ? p.matrix_latency_share : p.product_latency_share) * multiply;
  return {Overlapped((multiply + issue + fused / p.instruction_rate) * imbalance, shared, memory),
          p.step_latency + stall + (exposed + issue) / rounds};
}

// `epilogue` is instructions for each result.
Cost FinishCost(const Tiling& t, const TileLayout& layout, double epilogue, const CostProfile& p) {
  const double results = 1.0 * t.m * t.n, passes = 1.0 * t.m / layout.staged_rows;
  return {results * (p.result_cycles + p.local_split_cycles * t.local_splits + epilogue / p.instruction_rate),
          p.finish_latency + p.pass_latency * passes +
              (p.result_latency * t.local_splits + epilogue * p.instruction_latency) * results /
                  layout.invocations};
}

}  // namespace

double ExtraInstructions(const Work& work, const CostProfile& p) {
  return work.instructions + std::max(work.loads - 1, 0.0) + work.scattered * p.scattered_instructions;
}

TileGrid::TileGrid(const FixedContraction& whole, const Tiling& t) {
  const auto tiles = [](int64_t length, double tile) {
    return std::ceil(static_cast<double>(length) / tile);
  };
  steps = tiles(whole.k, 1.0 * t.splits * t.k);
  splits = tiles(whole.k, steps * t.k);
  workgroups = static_cast<double>(whole.batch) * splits * tiles(whole.m, t.m) * tiles(whole.n, t.n);
}

double SplitCycles(const FixedContraction& c, double splits, double epilogue, const DeviceCaps& caps) {
  if (splits == 1) return 0;
  const CostProfile& p = *caps.costs;
  const double results = static_cast<double>(c.batch) * static_cast<double>(c.m * c.n) / caps.compute_units;
  return p.product_factor *
         (p.split_latency + results * (splits * p.partial_sum_cycles + epilogue / p.instruction_rate));
}

double Cycles(const ProductWorkload& w, const Tiling& t, const DeviceCaps& caps) {
  if (t.IsPacked()) return PackedCycles(w, t, caps);
  const CostProfile& p = *caps.costs;
  const FixedContraction& c = w.shape;
  const TileLayout layout = LayOut(c, t, caps);
  const auto [steps, splits, workgroups] = TileGrid(c, t);
  const double registers = layout.wanted_registers;
  const double room = RoomForWorkgroups(registers, layout.invocations, layout.SharedBytes(), caps);
  const Occupancy occupancy(workgroups, layout.invocations, room, caps);

  const double issued = std::ceil(layout.invocations / p.issue_width) * p.issue_width;
  const double squeezed = registers * issued > caps.unit_registers ? p.squeezed_factor : 1;
  const bool is_alone = occupancy.together == 1 && occupancy.busiest > 1 && t.UsesMatrix();
  const double slowness = IsFloat(c.operand) ? 1 : p.integer_epilogue_factor;
  const double epilogue = std::max(w.epilogue.instructions * slowness - p.hidden_instructions, 0.0);
  const double finish = FinishCost(t, layout, splits == 1 ? epilogue : 0, p).With(occupancy.together);
  const double excess = t.UsesMatrix() ? 0 : std::max(layout.prefetched_words - p.roomy_prefetch, 0.0);
  const double crowded = 1 + p.crowded_share * excess * t.warp_m * t.warp_n;
  const double spilled = std::max(w.a.loads, w.b.loads) > caps.max_operand_loads ? kSpilledFactor : 1;
  const double cycles = squeezed * crowded * spilled * occupancy.rounds *
                        (steps * StepCost(w, t, layout, occupancy, p).With(occupancy.together) +
                         (is_alone ? p.exposed_factor : 1) * finish);
  return p.dispatch_latency + p.product_factor * cycles + SplitCycles(c, splits, epilogue, caps);
}

}  // namespace tosavk::compiler
