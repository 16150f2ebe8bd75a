// Each family's part of the cost model. Shared by the files of this folder alone.
#pragma once

#include <bit>
#include <cmath>

#include "compiler/cost/profile.h"
#include "compiler/cost/workload.h"

namespace tosavk::compiler {

using Configs = std::vector<KernelConfig>;

// The invocations in a workgroup of a row or matrix-vector kernel: the fewest, and the usual number.
inline constexpr int64_t kSmallWorkgroup = 128, kUsualWorkgroup = 256;

// The nearest powers of two. Each gives `n` itself if that is one.
inline int64_t PowerAbove(int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(n)); }
inline int64_t PowerBelow(int64_t n) { return static_cast<int64_t>(std::bit_floor<uint64_t>(n)); }

// A quick search tries each kind of tiling, but only in a few sizes that are powers of two, and with no local
// splits.
enum class Search : uint8_t { kFull, kQuick };

Configs CandidatesOf(const PointwiseWorkload& workload, const DeviceCaps& caps);
Configs CandidatesOf(const RowWorkload& workload, const DeviceCaps& caps);
Configs CandidatesOf(const MatVecWorkload& workload, const DeviceCaps& caps);
Configs CandidatesOf(const ProductWorkload& workload, const DeviceCaps& caps, Search search = Search::kFull);
Configs CandidatesOf(const AttentionWorkload& workload, const DeviceCaps& caps);

double Cycles(const PointwiseWorkload& workload, const PointwiseConfig& config, const DeviceCaps& caps);
double Cycles(const RowWorkload& workload, const RowConfig& config, const DeviceCaps& caps);
double Cycles(const MatVecWorkload& workload, const MatVecConfig& config, const DeviceCaps& caps);
double Cycles(const ProductWorkload& workload, const Tiling& tiling, const DeviceCaps& caps);
double Cycles(const AttentionWorkload& workload, const AttentionConfig& config, const DeviceCaps& caps);

// A kernel that takes each element from memory to registers, as its invocations see it.
struct Sweep {
  double workgroups, invocations;
  double width;
  double run_bytes;  // What neighbouring invocations load side by side.
  Work work;         // Of all of them.
  double bytes;      // Of the tensors.
  double trips;      // To memory, each of which must wait for the one before.
  double exchanges = 0;
};
double Cycles(const Sweep& sweep, const DeviceCaps& caps);

// Products with a packed operand. `start` has only its matrix, and the fewest splits that the device needs.
void AddPackedTilings(const ProductWorkload& workload, const DeviceCaps& caps, Search search,
                      const Tiling& start, Configs& tilings);
double PackedCycles(const ProductWorkload& workload, const Tiling& tiling, const DeviceCaps& caps);

// Adds `tiling`, and its splits that would help to fill the device.
void AddWithSplits(const ProductWorkload& workload, const DeviceCaps& caps, Tiling tiling, Configs& tilings);

// What fused work adds to the plain load of an element.
double ExtraInstructions(const Work& work, const CostProfile& profile);

// How a tiling covers a matrix multiplication.
struct TileGrid {
  TileGrid(const FixedContraction& whole, const Tiling& tiling);

  double steps;   // Along k, in each workgroup.
  double splits;  // Split-K across workgroups: the tiling's splits, less those that would be empty.
  double workgroups;
};

// The second stage of a product in so many splits. `epilogue` is instructions for each result.
double SplitCycles(const FixedContraction& whole, double splits, double epilogue, const DeviceCaps& caps);

// The largest shape in which matrix units could take the product exactly. All zero if there is none.
MatrixShape FindMatrix(const FixedContraction& contraction, const DeviceCaps& caps);

// Costs that overlap, but not fully. Quicker than std::hypot, whose care these sizes do not need.
inline double Overlapped(double a, double b, double c = 0) { return std::sqrt(a * a + b * b + c * c); }

// The workgroups that fit in a compute unit's registers and shared memory. `registers` is for one invocation.
double RoomForWorkgroups(double registers, uint32_t invocations, uint32_t shared_bytes,
                         const DeviceCaps& caps);

// How a kernel's workgroups pass through the busiest compute unit.
struct Occupancy {
  // `room` is how many workgroups a compute unit could hold, as far as registers and shared memory go.
  Occupancy(double workgroups, double invocations, double room, const DeviceCaps& caps);

  double busiest;   // Its workgroups...
  double together;  // ...those that run at once...
  double rounds;    // ...and how often they do.
  double load;      // The mean compute unit's workgroups, over the busiest's.
};

}  // namespace tosavk::compiler
