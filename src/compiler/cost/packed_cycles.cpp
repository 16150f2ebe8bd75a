// The time of a product with a packed operand.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"
#include "compiler/cost/layout/packed.h"

namespace tosavk::compiler {
namespace {

// A driver that wants so many registers too many is slower by the squeezed factor.
constexpr double kSpillStep = 16;
constexpr uint32_t kFragmentsOfLargeWarpTile = 8;
constexpr double kResultsInPass = 16, kUsualSubgroups = 4;

// The greatest of some costs, and a little more where others come near it.
double Smoothly(double a, double b, double c = 0) { return std::sqrt(Overlapped(a * a, b * b, c * c)); }

class Estimate {
 public:
  Estimate(const ProductWorkload& w, const Tiling& t, const DeviceCaps& caps)
      : w_(w),
        t_(t),
        caps_(caps),
        p_(*caps.costs),
        q_(IsFloat(w.shape.operand) ? p_.packed : p_.packed_bytes),
        layout_(LayOutPacked(w.shape, t, caps)),
        bytes_(StorageBits(w.shape.operand) / 8.0),
        grid_(w.shape, t),
        subgroups_(1.0 * layout_.invocations / caps.subgroup_size),
        queues_(p_.issue_width / caps.subgroup_size),
        occupancy_(grid_.workgroups, layout_.invocations, Room(), caps) {}

  double Cycles() const {
    const FixedContraction& c = w_.shape;
    const double together = occupancy_.together, left = std::fmod(occupancy_.busiest, together);
    const double last =
        left == 0 ? 0 : q_.whole_round_share * Round(together) + (1 - q_.whole_round_share) * Round(left);
    const double rounds = std::floor(occupancy_.busiest / together) * Round(together) + last;
    const double squeezed =
        1 + (q_.squeezed_factor - 1) * std::max(Registers() - q_.roomy_registers, 0.0) / kSpillStep;
    const double results =
        static_cast<double>(c.batch) * static_cast<double>(c.m * c.n) / caps_.compute_units;
    // A window reads each element for many terms.
    const double rows = static_cast<double>(c.n + (w_.a.axes > 3 ? 0 : c.m));
    const double operands = static_cast<double>(c.batch * c.k) * rows * bytes_ / caps_.compute_units;
    const double cold = results * (q_.result_cycles + w_.epilogue.bytes / q_.epilogue_byte_rate) +
                        operands / q_.cold_byte_rate;
    const double busy =
        Smoothly(squeezed * rounds, cold) + q_.exposed_cold_share * cold + q_.fetch_latency * CodeLength();
    return p_.dispatch_latency + q_.start_latency +
           busy * std::pow(q_.subgroups_factor, std::log2(subgroups_ / kUsualSubgroups)) +
           SplitCycles(c, grid_.splits, w_.epilogue.instructions, caps_) * q_.split_factor;
  }

 private:
  bool IsDirect() const { return t_.feed == Feed::kDirect; }

  // Those that a warp puts together from vectors, for one fragment along k.
  double ByteMatrices() const {
    return bytes_ == 1 ? layout_.fragments_n + (IsDirect() ? layout_.fragments_m : 0) : 0;
  }

  // The accumulators of one lane...
  double Sums() const { return 1.0 * t_.warp_m * t_.warp_n / caps_.subgroup_size; }
  // ...and the results that it stores, once the local splits have been added up.
  double Results() const { return Sums() / t_.local_splits; }

  // Of the left operand, that a lane loads in a step.
  double Vectors() const {
    return IsDirect() ? 1.0 * t_.warp_m * t_.k / t_.local_splits / caps_.subgroup_size / layout_.vector_size
                      : CeilDiv(t_.m * t_.k / layout_.vector_size, layout_.invocations);
  }

  double Registers() const {
    const double further_words = std::max(w_.a.loads - 1, 0.0) * Vectors() * layout_.vector_words;
    return layout_.registers +
           q_.step_registers * layout_.fragments_k * (layout_.fragments_m + layout_.fragments_n) +
           q_.byte_registers * ByteMatrices() + q_.fused_registers * further_words +
           (IsDirect() ? q_.direct_registers * Vectors() : 0);
  }

  // Roughly, in instructions: those of a step, and of the epilogue as far as it is written out.
  double CodeLength() const {
    const double m = layout_.fragments_m, n = layout_.fragments_n;
    return layout_.fragments_k * (2 * m * n + m + 2 * n) + Vectors() * (3 + w_.a.axes) +
           std::min(EpilogueLength(Results(), w_.epilogue.instructions), kLongestUnrolledEpilogue);
  }

  double Room() const {
    const double registers = std::min<double>(Registers() * q_.register_factor, caps_.max_registers);
    return std::min(std::floor(caps_.unit_registers / p_.issue_width / registers) * queues_ / subgroups_,
                    p_.shared_memories * caps_.max_shared_bytes / layout_.SharedBytes());
  }

  // So many workgroups side by side on one compute unit. Its queues take whole subgroups, and the busiest
  // sets the pace.
  double Round(double together) const {
    const double per_queue = std::ceil(subgroups_ * together / queues_);
    const double multiply =
        1.0 * t_.warp_m * t_.warp_n * t_.k / t_.local_splits * bytes_ / q_.queue_byte_rate;
    const double issue = StepIssue(), batches = 1.0 * layout_.fragments_k / t_.prefetch;
    const double waits =
        (IsDirect() ? q_.direct_latency : q_.barrier_latency) + q_.prefetch_latency * batches;
    const double stall = ExtraInstructions(w_.a, p_) > 0 ? q_.stall_latency : 0;
    const double step = Smoothly(waits + stall + q_.exposed_multiply * multiply + q_.exposed_issue * issue,
                                 per_queue * (multiply + q_.issue_share * issue), together * StepMemory());
    const double passes = Results() / kResultsInPass;
    const double fetches = grid_.splits == 1 ? passes * w_.epilogue.loads * q_.epilogue_latency : 0;
    return grid_.steps * step * StepFactor() + fetches + q_.finish_latency +
           (t_.local_splits > 1 ? q_.local_split_latency : 0) +
           FinishIssue() * (q_.alone_share + q_.together_share * per_queue) +
           together * t_.m * t_.n * q_.store_cycles *
               (layout_.fragments_n % 2 == 0 ? 1 : q_.odd_store_factor);
  }

  double StepFactor() const {
    const auto doublings = [](uint32_t fragments) { return std::log2(std::max(fragments / 2.0, 1.0)); };
    const bool is_large = layout_.fragments_m * layout_.fragments_n >= kFragmentsOfLargeWarpTile;
    return (std::has_single_bit(t_.k) ? 1 : q_.odd_depth_factor) *
           std::pow(q_.deep_prefetch_factor, doublings(t_.prefetch)) *
           std::pow(q_.deep_direct_factor, IsDirect() && is_large ? doublings(layout_.fragments_k) : 0);
  }

  // The instructions of one subgroup, besides its multiplications.
  double StepIssue() const {
    const double each = (IsDirect() ? q_.direct_issue : q_.shared_issue) +
                        (q_.axis_issue + (std::has_single_bit(t_.k) ? 0 : q_.depth_issue)) * w_.a.axes +
                        q_.fused_issue * layout_.vector_size * ExtraInstructions(w_.a, p_);
    return q_.step_issue + Vectors() * each + layout_.fragments_k * ByteMatrices() * q_.byte_issue +
           layout_.fragments_k * (layout_.fragments_n * q_.right_issue + layout_.fragments_m * q_.left_issue);
  }

  double FinishIssue() const {
    const double epilogue = grid_.splits == 1 ? w_.epilogue.instructions : 0;
    return q_.start_issue + Results() * (q_.result_issue + epilogue * q_.epilogue_issue) +
           Sums() *
               ((t_.local_splits > 1 ? q_.local_split_issue : 0) + (layout_.stages - 1) * q_.stage_issue);
  }

  // The cycles that a compute unit's caches spend on one workgroup.
  double StepMemory() const {
    const double grid_m = 1.0 * t_.m / t_.warp_m, grid_n = 1.0 * t_.n / t_.warp_n, depth = t_.k * bytes_;
    const double left = t_.m * w_.a.bytes * t_.k;
    const double near = t_.n * depth * grid_m + (IsDirect() ? left * grid_n * q_.direct_factor
                                                            : t_.m * depth * (grid_n + q_.put_factor));
    // Subgroups that keep no pace with each other miss what the others have loaded.
    const double again = IsDirect() ? 1 + q_.miss_share * (grid_n - 1) : 1;
    const double far =
        left * (1 + q_.short_row_bytes / depth) * again + t_.n * depth * (1 + q_.miss_share * (grid_m - 1));
    return Smoothly(near / q_.near_byte_rate, far * occupancy_.load / q_.busy_byte_rate,
                    far / q_.idle_byte_rate);
  }

  const ProductWorkload& w_;
  const Tiling& t_;
  const DeviceCaps& caps_;
  const CostProfile& p_;
  const PackedCosts& q_;
  const PackedLayout layout_;
  const double bytes_;
  const TileGrid grid_;
  const double subgroups_, queues_;
  const Occupancy occupancy_;
};

}  // namespace

double PackedCycles(const ProductWorkload& w, const Tiling& t, const DeviceCaps& caps) {
  return Estimate(w, t, caps).Cycles();
}

}  // namespace tosavk::compiler
