// The tilings of a product with a packed operand that fit a device.
#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "compiler/cost/families.h"
#include "compiler/cost/layout/packed.h"
#include "compiler/cost/registers.h"

namespace tosavk::compiler {
namespace {

constexpr uint32_t kMostSubgroups = 8, kMostLocalSplits = 8;
constexpr uint32_t kMostInQuickSearch = 4;      // Fragments or warp tiles, along any axis.
constexpr uint32_t kMostPrefetchedVectors = 8;  // By one invocation, for shared memory.
// A tile that pads the product by more than this, beyond what the smallest would, is not tried.
constexpr double kMostWaste = 1.35;
// A step is split within a workgroup only while there are fewer warps than this for each compute unit...
constexpr int64_t kWarpsToFillUnit = 16;
// ...and with this many, one of two matrices has no chance.
constexpr int64_t kWarpsToCrowdUnit = 128;
// Packing may grow a weight by this factor, or to so many elements.
constexpr double kMostGrowth = 1.25, kNegligibleElements = 1 << 15;

using Counts = std::vector<uint32_t>;

double Padded(int64_t size, int64_t multiple) { return static_cast<double>(RoundUp(size, multiple)); }

bool Wastes(int64_t size, uint32_t tile, uint32_t fragment) {
  return Padded(size, tile) > kMostWaste * Padded(size, fragment);
}

bool Fits(const FixedContraction& c, const Tiling& t, const DeviceCaps& caps) {
  const PackedLayout layout = LayOutPacked(c, t, caps);
  const uint32_t issued = RoundUp(layout.invocations, static_cast<uint32_t>(caps.costs->issue_width));
  const bool prefetches = t.m * t.k <= kMostPrefetchedVectors * layout.vector_size * layout.invocations;
  return layout.invocations <= caps.max_invocations && layout.SharedBytes() <= caps.max_shared_bytes &&
         layout.registers <= caps.max_registers && layout.registers * issued <= caps.unit_registers &&
         (t.feed == Feed::kDirect || prefetches) &&
         Padded(c.n, int64_t{2} * t.matrix.n) * Padded(c.k, t.k) <=
             std::max(kMostGrowth * Padded(c.n, 1) * Padded(c.k, 1), kNegligibleElements);
}

class Lister {
 public:
  Lister(const ProductWorkload& workload, const DeviceCaps& caps, Search search, Configs& tilings)
      : w_(workload),
        c_(workload.shape),
        caps_(caps),
        is_small_(caps.small_kernels),
        has_choice_(!is_small_ && !HasFewRegisters(caps)),
        is_quick_(search == Search::kQuick),
        tilings_(tilings) {}

  void AddWarpTiles(Tiling t) {
    const MatrixShape& fragment = t.matrix;
    const uint32_t least = LeastInterleaved(fragment);
    for (const uint32_t fragments_m : is_small_ ? Counts{1} : Counts{1, 2, 3, 4, 6, 8}) {
      for (const uint32_t fragments_n : is_small_ ? Counts{least} : Counts{1, 2, 3, 4, 6}) {
        t.warp_m = fragments_m * fragment.m;
        t.warp_n = fragments_n * fragment.n;
        if (Skips(fragments_m) || Skips(fragments_n) || fragments_n % least != 0 ||
            Wastes(c_.m, t.warp_m, fragment.m) || Wastes(c_.n, t.warp_n, least * fragment.n))
          continue;
        const bool is_thin = has_choice_ && fragments_m * fragments_n <= 2 && c_.n > t.warp_n;
        if (!is_thin || WarpTiles(t) < kWarpsToCrowdUnit * caps_.compute_units) AddGrids(t);
      }
    }
  }

 private:
  bool Skips(uint32_t count) const {
    return is_quick_ && (!std::has_single_bit(count) || count > kMostInQuickSearch);
  }

  int64_t WarpTiles(const Tiling& t) const {
    return CountOf({c_.batch, CeilDiv<int64_t>(c_.m, t.warp_m), CeilDiv<int64_t>(c_.n, t.warp_n)});
  }

  void AddGrids(Tiling t) {
    const int64_t most_local_splits =
        is_small_ || is_quick_ ? 1 : kWarpsToFillUnit * caps_.compute_units / WarpTiles(t);
    for (const uint32_t grid_m : {1, 2, 4}) {
      for (const uint32_t grid_n : {1, 2, 3, 4, 6, 8}) {
        t.m = grid_m * t.warp_m;
        t.n = grid_n * t.warp_n;
        if (Skips(grid_n) || Wastes(c_.m, t.m, t.warp_m) || Wastes(c_.n, t.n, t.warp_n)) continue;
        for (t.local_splits = 1;
             t.local_splits <= std::clamp<int64_t>(most_local_splits, 1, kMostLocalSplits);
             t.local_splits *= 2) {
          const uint32_t subgroups = grid_m * grid_n * t.local_splits;
          if (subgroups >= 2 && subgroups <= kMostSubgroups) AddDepths(t, grid_n);
        }
      }
    }
  }

  void AddDepths(Tiling t, uint32_t grid_n) {
    const uint32_t per_vector = FragmentsPerVector(t.matrix, caps_);
    for (const uint32_t fragments : is_small_ ? Counts{1} : Counts{1, 2, 3, 4, 6, 8}) {
      t.k = fragments * t.matrix.k * t.local_splits;
      const bool is_shallow = has_choice_ && fragments == 1 && c_.k > int64_t{3} * t.k;
      if (Skips(fragments) || is_shallow || Wastes(c_.k, t.k, per_vector * t.matrix.k)) continue;
      for (t.prefetch = fragments; t.prefetch > 0;
           t.prefetch = t.prefetch > 2 && fragments % 2 == 0 ? 2 : 0) {
        const bool may_be_direct =
            CanFeedDirectly(t.matrix) && grid_n <= 2 && !c_.a_transposed && t.prefetch % per_vector == 0;
        if (may_be_direct) Add(t, Feed::kDirect);
        Add(t, Feed::kPacked);
      }
    }
  }

  void Add(Tiling t, Feed feed) {
    t.feed = feed;
    if (const PackedOrder order = OneOrderOf(c_, t.matrix);
        c_.has_one_order && (feed != order.feed || t.warp_n / t.matrix.n % order.interleaved != 0))
      return;
    if (Fits(c_, t, caps_)) AddWithSplits(w_, caps_, t, tilings_);
  }

  const ProductWorkload& w_;
  const FixedContraction& c_;
  const DeviceCaps& caps_;
  const bool is_small_;
  const bool has_choice_;  // Else only thin warp tiles and shallow steps may fit.
  const bool is_quick_;
  Configs& tilings_;
};

}  // namespace

void AddPackedTilings(const ProductWorkload& w, const DeviceCaps& caps, Search search, const Tiling& start,
                      Configs& tilings) {
  Lister(w, caps, search, tilings).AddWarpTiles(start);
}

}  // namespace tosavk::compiler
