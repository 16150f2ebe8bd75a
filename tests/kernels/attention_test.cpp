#include "tests/compiler/attention.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/cost/model.h"
#include "compiler/cost/profile.h"
#include "compiler/ir/print.h"
#include "tests/kernels/runner.h"
#include "tests/kernels/stand_in.h"
#include "tests/vulkan/support/harness.h"
#include "tosa/elements.h"

namespace tosavk::compiler {
namespace {

using Case = zoo::AttentionCase;
using enum Case::Mask;
using enum DType;
using Guard = Case::Guard;

// The mask hides a ragged end of each row, holes in some, and all of the second.
std::vector<Numbers> InputsOf(const Case& c) {
  std::vector<Numbers> inputs = {RandomNumbers(c.type, c.heads * c.group * c.queries * c.depth, 1),
                                 RandomNumbers(c.type, c.heads * c.keys * c.depth, 2),
                                 RandomNumbers(c.type, c.heads * c.keys * c.width, 3)};
  if (c.mask != kInput) return inputs;
  inputs.emplace_back();
  for (int64_t i = 0; i < c.queries * c.keys; ++i) {
    const int64_t query = i / c.keys, key = i % c.keys;
    inputs[3].push_back(query != 1 && key <= c.keys * 2 / 3 - query % 7 && (query != 2 || key % 3 != 1));
  }
  return inputs;
}

Numbers Exact(const Case& c, const std::vector<Numbers>& in) {
  Numbers result;
  for (int64_t row = 0; row < c.heads * c.group * c.queries; ++row) {
    const int64_t first_key = row / c.queries / c.group * c.keys, query = row % c.queries;
    Numbers sums(c.width);
    double total = 0;
    for (int64_t key = 0; key < c.keys; ++key) {
      if (c.mask == kCausal ? c.IsCausallyHidden(query, key)
                            : c.mask == kInput && in[3][query * c.keys + key] == 0)
        continue;
      double score = 0;
      for (int64_t i = 0; i < c.depth; ++i)
        score += in[0][row * c.depth + i] * in[1][(first_key + key) * c.depth + i];
      const double weight = std::exp(score * c.Scale());
      total += weight;
      for (int64_t i = 0; i < c.width; ++i) sums[i] += weight * in[2][(first_key + key) * c.width + i];
    }
    const bool is_blank =
        c.guard == Guard::kNan ? !std::isnormal(total) : c.guard == Guard::kFloors && total == 0;
    for (const double sum : sums) result.push_back(is_blank ? 0 : sum / total);
  }
  return result;
}

// NaNs and zeros must be in just the same places.
double ErrorOf(Numbers got, Numbers exact) {
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(got[i]) != std::isnan(exact[i]) || (exact[i] == 0 && got[i] != 0)) return INFINITY;
    if (std::isnan(exact[i])) got[i] = exact[i] = 0;
  }
  return RelativeError(got, exact);
}

// As one kernel, in the config that `pick` takes from the candidates. With none, in the cost model's.
Numbers RunFused(const Case& c, const std::vector<Numbers>& inputs, std::string_view without,
                 const std::function<size_t(const std::vector<KernelConfig>&)>& pick = {},
                 uint32_t least_value_blocks = 1, const Setup& gpu = {}) {
  CostProfile slow_dispatches = kHopperCosts;
  slow_dispatches.dispatch_latency *= 1000;
  std::optional<KernelConfig> taken;
  const auto choose = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig& best) {
    if (!std::holds_alternative<AttentionWorkload>(workload)) return best;
    const std::vector<KernelConfig> configs = Candidates(workload, caps);
    if (!taken) taken = pick ? configs[pick(configs)] : best;
    uint32_t& value_blocks = std::get<AttentionConfig>(*taken).value_blocks;
    value_blocks = std::max(value_blocks, least_value_blocks);
    return *taken;
  };
  const auto lower = [&](DeviceCaps& caps) {
    if (gpu.lower_limits) gpu.lower_limits(caps);
    caps.costs = &slow_dispatches;
    caps.compute_units = 64;
  };
  const Numbers result = RunGraph(c.Graph(), inputs,
                                  {.without = without,
                                   .lower_limits = lower,
                                   .options = {.poison = true, .choose = choose},
                                   .edit_plan = gpu.edit_plan})[0];
  EXPECT_TRUE(taken) << "it was not fused";
  return result;
}

size_t Unsplit(const std::vector<KernelConfig>&) { return 0; }
size_t MostSplit(const std::vector<KernelConfig>& configs) {
  return std::ranges::max_element(configs, {}, SplitsOf) - configs.begin();
}

void ExpectNoWorseThanUnfused(const Case& c, std::string_view without,
                              const std::function<size_t(const std::vector<KernelConfig>&)>& pick = {}) {
  SCOPED_TRACE(testing::Message() << Name(c.type) << " " << c.queries << "x" << c.keys << "x" << c.depth
                                  << " " << without);
  const std::vector<Numbers> inputs = InputsOf(c);
  const Numbers exact = Exact(c, inputs);
  // Sums in one part, as evaluation in order has them.
  const auto in_order = [](const Workload& workload, const DeviceCaps& caps, const KernelConfig& best) {
    return std::holds_alternative<ProductWorkload>(workload) ? Candidates(workload, caps)[0] : best;
  };
  const double unfused = ErrorOf(
      RunGraph(c.Graph(), inputs, {.without = "matrix", .options = {.fusion = false, .choose = in_order}})[0],
      exact);
  EXPECT_LE(ErrorOf(RunFused(c, inputs, without, pick), exact), unfused);
  EXPECT_LT(unfused, c.type == kFp32 ? 1e-6 : c.type == kFp16 ? 1e-3 : 1e-2);
}

TEST(Attention, IsNoFurtherFromFp64ThanTheUnfusedGraph) {
  ExpectNoWorseThanUnfused({kFp16, 2, 37, 77, 12, 20}, "");
  ExpectNoWorseThanUnfused({kFp16, 1, 70, 90, 16, 8, kCausal, Guard::kFloors, 2}, "", Unsplit);
  ExpectNoWorseThanUnfused({kFp16, 2, 5, 300, 8, 8, kInput, Guard::kFloors}, "", MostSplit);
  ExpectNoWorseThanUnfused({kFp32, 2, 37, 300, 12, 20, kInput, Guard::kNone}, "", Unsplit);
  ExpectNoWorseThanUnfused({kBf16, 2, 40, 67, 8, 8, kCausal, Guard::kNan}, "all");
  ExpectNoWorseThanUnfused({kFp16, 2, 3, 260, 8, 8, kInput, Guard::kNan}, "matrix", MostSplit);
}

// A software driver has few configs, and is slow to compile them.
TEST(Attention, AnyConfigOfAnyShapeIsRight) {
  std::mt19937 random(8);
  const auto any_of = [&](std::initializer_list<int64_t> sizes) {
    return sizes.begin()[random() % sizes.size()];
  };
  const bool is_software = CapsWithout("").small_kernels;
  for (int trial = 0; trial < (is_software ? 4 : 60); ++trial) {
    const DType type = std::array{kFp16, kFp32, kFp16, kBf16}[trial % 4];
    const std::string_view without = trial % 5 == 4 ? "subgroups" : "";
    const int64_t depth =
        is_software ? any_of({3, 8, 20}) : any_of({5, 32, 40, 64, 80, 128, 256, 333, 512, 700});
    const Case c{type,
                 any_of({1, 2}),
                 any_of({3, 17, 64, 150}),
                 any_of({9, 64, 197, 300}),
                 depth,
                 any_of({depth, 24}),
                 static_cast<Case::Mask>(random() % 3),
                 static_cast<Guard>(random() % 3),
                 any_of({1, 3})};
    const std::vector<Numbers> inputs = InputsOf(c);
    std::string chosen;
    const Numbers got = RunFused(c, inputs, without, [&](const auto& configs) {
      const size_t i = random() % configs.size();
      chosen = Print(configs[i]);
      return i;
    });
    EXPECT_LT(ErrorOf(got, Exact(c, inputs)), c.type == kFp32   ? 1e-6
                                              : c.type == kFp16 ? 0x1p-11
                                                                : 0x1p-8)
        << "trial " << trial << ": " << chosen;
  }
}

TEST(Attention, IsRightInTheLayoutsOfOtherGpus) {
  for (const StandIn& gpu : StandIns()) {
    if (gpu.Matrices().empty()) GTEST_SKIP() << "no matrix units";
    const auto check = [&](const Case& c, size_t (*pick)(const std::vector<KernelConfig>&)) {
      const std::vector<Numbers> inputs = InputsOf(c);
      const auto on_matrices = [&](const std::vector<KernelConfig>& configs) {
        EXPECT_TRUE(std::get<AttentionConfig>(configs[pick(configs)]).UsesMatrix()) << gpu.name;
        return pick(configs);
      };
      EXPECT_LT(ErrorOf(RunFused(c, inputs, "", on_matrices, 1, gpu.AsSetup()), Exact(c, inputs)),
                c.type == kFp16 ? 0x1p-11 : 0x1p-8)
          << gpu.name << ", " << c.queries << " queries";
    };
    check({kFp16, 2, 70, 90, 20, 20, kCausal, Guard::kFloors}, Unsplit);
    check({kFp16, 1, 5, 77, 8, 8, kInput, Guard::kNan}, MostSplit);
    if (test::FullLane()) check({kFp16, 1, 19, 40, 400, 72}, Unsplit);  // In blocks.
    if (std::ranges::contains(gpu.Matrices(), kBf16, &MatrixShape::operand))
      check({kBf16, 1, 37, 40, 32, 16}, Unsplit);
  }
}

TEST(Attention, ValuesInBlocksAreRight) {
  for (const std::string_view without : {"", "matrix"}) {
    for (const auto pick : {Unsplit, MostSplit}) {
      const Case c{kFp16, 2, 19, 70, 8, 44, kCausal, Guard::kFloors};
      const std::vector<Numbers> inputs = InputsOf(c);
      EXPECT_LT(ErrorOf(RunFused(c, inputs, without, pick, /*least_value_blocks=*/3), Exact(c, inputs)),
                0x1p-11);
    }
  }
}

// No workgroup has room for these heads.
TEST(Attention, AHeadOfAnySizeIsNoFurtherFromFp64ThanTheUnfusedGraph) {
  ExpectNoWorseThanUnfused({kFp16, 1, 37, 77, 512, 512, kCausal, Guard::kFloors}, "", Unsplit);
  ExpectNoWorseThanUnfused({kFp16, 2, 3, 130, 1100, 24, kInput, Guard::kNan}, "", MostSplit);
  ExpectNoWorseThanUnfused({kBf16, 1, 19, 70, 256, 256, kInput, Guard::kFloors, 2}, "all");
  ExpectNoWorseThanUnfused({kFp16, 1, 5, 40, 16, 1300}, "matrix");
  ExpectNoWorseThanUnfused({kFp32, 2, 21, 300, 333, 270, kCausal}, "", Unsplit);
}

// With two keys, a lane's guard is `part * 2 < 1`, which needs the quirk lavapipe-zero-tests.
TEST(Attention, AnyFewKeysAreRight) {
  for (int64_t keys = 2; keys <= 9; ++keys) {
    for (const Case::Mask mask : {kNone, kCausal}) {
      const Case c{kFp32, 1, 2, keys, 4, 16, mask};
      const std::vector<Numbers> inputs = InputsOf(c);
      EXPECT_LT(ErrorOf(RunFused(c, inputs, "", Unsplit), Exact(c, inputs)), 1e-6) << keys << " keys";
    }
  }
}

TEST(Attention, AScoreThatIsNotANumberSpoilsItsRowAlone) {
  for (const Guard guard : {Guard::kFloors, Guard::kNan}) {
    const Case c{kFp16, 1, 5, 40, 8, 8, kNone, guard};
    std::vector<Numbers> inputs = InputsOf(c);
    inputs[0][2 * c.depth] = NAN;
    inputs[0][4 * c.depth] = INFINITY;
    EXPECT_LT(ErrorOf(RunFused(c, inputs, "", Unsplit), Exact(c, inputs)), 0x1p-11);
  }
}

TEST(Attention, ValuesNearTheLargestFloatDoNotOverflow) {
  const Case c{kFp32, 1, 4, 64, 4, 4};
  std::vector<Numbers> inputs = InputsOf(c);
  inputs[2].assign(inputs[2].size(), 0x1p127);
  EXPECT_LT(ErrorOf(RunFused(c, inputs, ""), Exact(c, inputs)), 1e-6);
}

// NaN times a weight of zero would show.
TEST(Attention, ChunksThatAConstantMaskHidesAreSkipped) {
  const Case c{kFp16, 1, 512, 512, 8, 8, kCausal, Guard::kFloors};
  std::vector<Numbers> inputs = InputsOf(c);
  std::fill(inputs[2].end() - c.width, inputs[2].end(), NAN);
  const Numbers got = RunFused(c, inputs, "", Unsplit);
  EXPECT_TRUE(std::none_of(got.begin(), got.begin() + 256 * c.width, [](double x) { return std::isnan(x); }));
  EXPECT_TRUE(std::isnan(got.back()));
}

}  // namespace
}  // namespace tosavk::compiler
