// Tilings that the cost model picks only on other devices or sizes, against sums in double precision.
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "compiler/cost/layout/packed.h"
#include "compiler/cost/layout/tile.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"
#include "tests/kernels/runner.h"
#include "tests/kernels/stand_in.h"
#include "tosa/builder.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;

// The right operand is a constant if `c` is packable.
void CheckProduct(const FixedContraction& c, const Setup& setup) {
  const Numbers x = RandomNumbers(c.operand, c.batch * c.m * c.k, 1),
                y = RandomNumbers(c.operand, c.batch * c.n * c.k, 2);
  tosa::Builder b;
  const auto input = [&](int64_t rows, int64_t columns, bool turned, bool is_constant) {
    const tosa::Shape shape = {c.batch, turned ? columns : rows, turned ? rows : columns};
    const tosa::ValueId value = is_constant ? b.Constant(c.operand, shape, y) : b.Input(c.operand, shape);
    return turned ? b.Transpose(value, {0, 2, 1}) : value;
  };
  const int a_zero = c.operand == DType::kInt8 ? -128 : 0, b_zero = c.operand == DType::kInt8 ? 127 : 0;
  const tosa::ValueId left = input(c.m, c.k, c.a_transposed, false),
                      right = input(c.k, c.n, !c.b_transposed, c.packable);
  const tosa::ValueId product =
      b(Op::kMatMul,
        {left, right, b.Constant(c.operand, {1}, {1.0 * a_zero}), b.Constant(c.operand, {1}, {1.0 * b_zero})},
        {}, c.result);
  const Numbers got =
      RunGraph(b.Finish({product}), c.packable ? std::vector<Numbers>{x} : std::vector{x, y}, setup)[0];

  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const int64_t batch = i / c.n / c.m, m = i / c.n % c.m, n = i % c.n;
    double sum = 0, size = 0;
    for (int64_t k = 0; k < c.k; ++k) {
      const double term = (x[batch * c.m * c.k + (c.a_transposed ? k * c.m + m : m * c.k + k)] - a_zero) *
                          (y[batch * c.n * c.k + (c.b_transposed ? k * c.n + n : n * c.k + k)] - b_zero);
      sum += term;
      size += std::abs(term);
    }
    // Within TOSA's bound for one result, and for long sums far within it.
    const double rounding = c.result == DType::kFp16 ? std::abs(sum) * 0x1p-11 + 0x1p-25 : 0;
    ASSERT_NEAR(
        got[i], sum,
        IsFloat(c.result) ? rounding + size * 0x1p-23 * static_cast<double>(std::min<int64_t>(c.k, 64)) : 0)
        << "element " << i;
  }
}

TEST(Contraction, RandomTilingsOfAwkwardSizesAreRight) {
  std::mt19937 random(3);
  constexpr std::pair<DType, DType> kTypes[] = {{DType::kFp16, DType::kFp32},
                                                {DType::kInt8, DType::kInt32},
                                                {DType::kFp32, DType::kFp32},
                                                {DType::kInt16, DType::kInt48}};
  const auto size = [&] { return std::array<int64_t, 8>{1, 7, 17, 33, 48, 64, 72, 130}[random() % 8]; };
  for (int trial = 0; trial < 42; ++trial) {
    const auto [operand, result] = kTypes[trial % 7 % 4];
    const FixedContraction c{
        1 + trial % 2,     size(),           size(), size() * (1 + trial % 3), operand, result,
        random() % 2 == 0, random() % 2 == 0};
    std::string chosen;
    const auto any = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig& best) {
      const auto* product = std::get_if<ProductWorkload>(&workload);
      if (!product) return best;
      // A software driver is offered only unsliced tilings, and is slow to compile the largest.
      DeviceCaps all = caps;
      all.small_kernels = false;
      std::vector<KernelConfig> tilings = Candidates(workload, all);
      std::erase_if(tilings, [&](const KernelConfig& config) {
        const auto& t = std::get<Tiling>(config);
        const TileLayout layout = LayOut(product->shape, t, caps);
        return caps.small_kernels && (t.m + t.n) * t.k > 3 * layout.vector_size * layout.invocations;
      });
      const KernelConfig tiling = tilings[random() % tilings.size()];
      chosen = Print(tiling);
      return tiling;
    };
    CheckProduct(c, {.without = std::array{"", "", "", "matrix", "", "all"}[trial % 6],
                     .options = {.poison = true, .choose = any}});
    ASSERT_FALSE(HasFailure()) << "trial " << trial << ": " << chosen;
  }
}

// Gives the feeds that were reached, each with whether it had local splits.
std::set<std::pair<Feed, bool>> CheckPackedTilings(const std::vector<MatrixShape>& matrices, int trials,
                                                   Setup setup) {
  std::vector<std::pair<DType, DType>> types;
  for (const MatrixShape& fragment : matrices) {
    types.emplace_back(fragment.operand, AccumulatorOf(fragment.operand));
    if (fragment.operand == DType::kFp16) types.emplace_back(fragment.operand, fragment.operand);
  }
  std::mt19937 random(5);
  const auto size = [&] { return std::array<int64_t, 6>{7, 17, 33, 64, 72, 130}[random() % 6]; };
  std::set<std::pair<Feed, bool>> reached;
  for (int trial = 0; trial < trials; ++trial) {
    const auto [operand, result] = types[random() % types.size()];
    const bool is_long = trial % 6 == 2;
    const FixedContraction c{1 + trial % 2,
                             size(),
                             is_long ? 32 : size(),
                             is_long ? 1300 : 64 + size(),
                             operand,
                             result,
                             trial % 4 == 3,
                             random() % 2 == 0,
                             1,
                             false,
                             /*packable=*/true};
    Tiling chosen;
    const auto any = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig& best) {
      if (!std::holds_alternative<ProductWorkload>(workload)) return best;
      DeviceCaps all = caps;
      all.small_kernels = false;
      all.compute_units = 132;
      std::vector<KernelConfig> tilings = Candidates(workload, all);
      std::erase_if(tilings, [&](const KernelConfig& config) {
        const auto& t = std::get<Tiling>(config);
        return t.feed != (trial % 2 == 0 && CanFeedDirectly(t.matrix) ? Feed::kDirect : Feed::kPacked) ||
               (is_long && t.local_splits * t.splits > 1) || (trial % 6 < 2 && t.local_splits == 1) ||
               (caps.small_kernels && t.warp_m * t.warp_n > 2 * t.matrix.m * t.matrix.n);
      });
      if (!tilings.empty())
        return KernelConfig(chosen = std::get<Tiling>(tilings[random() % tilings.size()]));
      // A stand-in plays no other tiling on matrix units.
      all.matrices.clear();
      return Candidates(workload, all)[0];
    };
    setup.options = {.poison = true, .choose = any};
    CheckProduct(c, setup);
    if (testing::Test::HasFailure()) {
      ADD_FAILURE() << "trial " << trial << ": " << Print(chosen);
      break;
    }
    if (chosen.IsPacked()) reached.emplace(chosen.feed, chosen.local_splits > 1);
  }
  return reached;
}

TEST(Contraction, RandomPackedTilingsAreRight) {
  const DeviceCaps& device = CapsWithout("");
  std::vector<MatrixShape> matrices = device.matrices;
  std::erase_if(matrices, std::not_fn(CanPack));
  if (matrices.empty()) GTEST_SKIP() << "the lane order of this device is not known";
  EXPECT_EQ(CheckPackedTilings(matrices, device.small_kernels ? 12 : 96, {}).size(),
            CanFeedDirectly(matrices[0]) ? 4U : 2U);
}

TEST(Contraction, SoAreTheyInTheLayoutsOfOtherGpus) {
  for (const StandIn& gpu : StandIns()) {
    SCOPED_TRACE(gpu.name);
    if (gpu.Matrices().empty()) GTEST_SKIP() << "no matrix units";
    EXPECT_EQ(
        CheckPackedTilings(gpu.Matrices(), CapsWithout("").small_kernels ? 4 : 12, gpu.AsSetup()).size(), 2U);
  }
}

TEST(Contraction, VeryLongSumsAreRight) {
  for (const std::string_view without : {"", "all"}) {
    CheckProduct({1, 2, 3, 200000, DType::kFp16, DType::kFp32}, {.without = without});
    CheckProduct({1, 1, 9, 200000, DType::kFp32, DType::kFp32, false, true}, {.without = without});
  }
}

TEST(Contraction, Fp16SumsMayPassTheLargestFp16) {
  tosa::Builder b;
  const tosa::ValueId x = b.Input(DType::kFp16, {1, 2, 64}), y = b.Input(DType::kFp16, {1, 64, 2});
  Numbers signs(128, 1);
  std::fill(signs.begin() + 64, signs.end() - 2, -1);
  const tosa::Graph graph = b.Finish({b(Op::kMatMul, {x, y}, {}, DType::kFp16)});
  EXPECT_EQ(RunGraph(graph, {Numbers(128, 30000), signs})[0], Numbers(4, 60000));
}

}  // namespace
}  // namespace tosavk::compiler
