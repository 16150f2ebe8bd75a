// The tuner's search, on real plans with made-up times.
#include <gtest/gtest.h>

#include <random>

#include "backend/tuning/agreement.h"
#include "backend/tuning/search.h"
#include "bench/must.h"
#include "compiler/cost/model.h"
#include "compiler/ir/print.h"
#include "tests/compiler/planning.h"
#include "tosa/builder.h"
#include "tosa/elements.h"

namespace tosavk::backend {
namespace {

using bench::Must;
using compiler::Choices;
using compiler::DeviceCaps;
using compiler::KernelConfig;
using compiler::Workload;

constexpr double kUsualUs = 100, kEnoughSeconds = 1000;

// Two sums of rows, which share no workload.
tosa::Graph TwoSums() {
  tosa::Builder b;
  const auto sum = [&](tosa::Shape shape) {
    return b(tosa::Op::kReduceSum, {b.Input(DType::kFp32, std::move(shape))}, {.axis = 1});
  };
  return b.Finish({sum({8192, 512}), sum({6144, 768})});
}

// A comparison takes a second, and a dispatch kUsualUs unless it has a price.
struct MadeUp : Testbed {
  Result<compiler::Plan> Plan(const compiler::ConfigChooser& choose) override {
    return compiler::Compile(graph, compiler::Hopper(), {.verify = false, .choose = choose});
  }

  Comparison::Side Time(const Choices& choices, size_t repeats) {
    Comparison::Side side;
    double total = fixed_us;
    for (const auto& [kernel, count] : CountKernels(Must(Plan(compiler::Follow(choices))))) {
      const double us = prices.contains(kernel) ? prices[kernel] : kUsualUs;
      side.prices[kernel] = us * Noise();
      total += us * static_cast<double>(count);
    }
    while (side.run_us.size() < repeats) side.run_us.push_back(total * Noise());
    return side;
  }

  Result<Comparison> Compare(const Choices& choices, size_t repeats) override {
    ++now;
    const auto is_wrong = [&](const auto& choice) {
      return wrong.contains(choice.first) && wrong[choice.first] == choice.second;
    };
    if (std::ranges::any_of(choices, is_wrong)) return Comparison{.agrees = false};
    return Comparison{Time(standing, repeats), Time(choices, repeats)};
  }

  double Seconds() override { return now; }
  Result<> Continue() override { return {}; }
  double Noise() { return 1 + noise * std::uniform_real_distribution<double>(-1, 1)(random); }

  // Gives a price to the kernels that the `site`th group has with its `rank`th best other config.
  Choices Price(size_t site, size_t rank, double us) {
    Choices choice;
    size_t seen = 0;
    const KernelCounts usual = CountKernels(Must(Plan(nullptr)));
    const auto choose = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig& preferred) {
      if (seen++ != site) return preferred;
      std::vector<KernelConfig> configs = Candidates(workload, caps);
      std::erase_if(configs, [&](const KernelConfig& c) {
        return c == preferred || (compiler::SplitsOf(c) > 1) != splits;
      });
      std::ranges::stable_sort(configs, {},
                               [&](const KernelConfig& c) { return EstimateCycles(workload, c, caps); });
      choice[DigestOf(workload)] = Print(configs.at(rank));
      return configs[rank];
    };
    for (const auto& [kernel, count] : CountKernels(Must(Plan(choose)))) {
      if (!usual.contains(kernel)) prices[kernel] = us;
    }
    return choice;
  }

  Findings Run(double seconds = kEnoughSeconds) { return Must(Search(*this, standing, seconds)); }

  tosa::Graph graph = TwoSums();
  Choices standing, wrong;
  KernelPrices prices;
  bool splits = false;  // Of the configs that `Price` ranks.
  double now = 0, noise = 0, fixed_us = 0;
  std::mt19937 random{1};
};

TEST(TuningSearch, KeepsTheFastestCandidateOfEachWorkload) {
  MadeUp bed;
  bed.Price(0, 0, 80);
  Choices fastest = bed.Price(0, 2, 50);
  bed.Price(0, 3, 70);
  bed.Price(1, 0, 300);
  fastest.merge(bed.Price(1, 1, 90));
  const Findings found = bed.Run();
  EXPECT_EQ(found.winners, fastest);
  EXPECT_EQ(found.report.improved, 2);
  EXPECT_EQ(found.report.before_us, 200);
  EXPECT_EQ(found.report.after_us, 140);
}

TEST(TuningSearch, ASplitPaysForItsSecondKernel) {
  for (const double each_us : {40, 60}) {
    MadeUp bed;
    tosa::Builder b;
    bed.graph = b.Finish({b(tosa::Op::kReduceSum, {b.Input(DType::kFp32, {12, 2048})}, {.axis = 1})});
    ASSERT_EQ(Must(bed.Plan(nullptr)).run.dispatches.size(), 1);
    bed.splits = true;
    const Choices split = bed.Price(0, 0, each_us);
    EXPECT_EQ(bed.Run().winners, 2 * each_us < kUsualUs ? split : Choices());
  }
}

TEST(TuningSearch, NoiseWinsNothing) {
  for (uint32_t seed = 0; seed < 5; ++seed) {
    MadeUp bed;
    bed.random.seed(seed);
    bed.noise = 0.2;
    const Findings found = bed.Run();
    EXPECT_GT(found.report.candidates, 0);
    EXPECT_EQ(found.winners, Choices());
    EXPECT_EQ(found.report.after_us, found.report.before_us);
  }
}

TEST(TuningSearch, AFasterKernelMustShowInTheWholeRun) {
  MadeUp bed;
  bed.Price(0, 0, 50);
  bed.fixed_us = 10'000;
  EXPECT_EQ(bed.Run().winners, Choices());
}

TEST(TuningSearch, AWrongKernelLosesHoweverFast) {
  MadeUp bed;
  bed.wrong = bed.Price(0, 0, 1);
  const Choices right = bed.Price(0, 1, 50);
  const Findings found = bed.Run();
  EXPECT_EQ(found.winners, right);
  EXPECT_GT(found.report.rejected, 0);
}

TEST(TuningSearch, UndoesAnEarlierChoiceThatIsSlower) {
  MadeUp bed;
  bed.standing = bed.Price(0, 0, 400);
  const Findings found = bed.Run();
  EXPECT_EQ(found.report.before_us, 500);
  EXPECT_EQ(CountKernels(Must(bed.Plan(compiler::Follow(found.winners)))),
            CountKernels(Must(bed.Plan(nullptr))));
  EXPECT_EQ(found.winners.size(), 1);
}

TEST(TuningSearch, KeepsToItsBudget) {
  MadeUp bed;
  const Choices early = bed.Price(0, 0, 80);
  bed.Price(0, 3, 10);
  EXPECT_EQ(bed.Run(4).winners, early);
  EXPECT_LE(bed.now, 4);
}

TEST(TuningAgreement, AllowsRoundingAlone) {
  const auto agree = [](DType type, std::vector<double> result, std::vector<double> wanted,
                        double tolerance) {
    return Agree(type, result.size(), tosa::Pack(type, result), tosa::Pack(type, wanted), tolerance);
  };
  const double floats = RoundingTolerance(TwoSums());
  EXPECT_TRUE(agree(DType::kFp32, {3.0001, 4, NAN, -INFINITY}, {3, 4, NAN, -INFINITY}, floats));
  EXPECT_FALSE(agree(DType::kFp32, {3.1, 4, INFINITY}, {3, 4, INFINITY}, floats));
  EXPECT_FALSE(agree(DType::kFp32, {3.1, 4, -1e9}, {3, 4, -1e9}, floats));
  EXPECT_FALSE(agree(DType::kFp32, {3, NAN}, {3, 4}, floats));
  EXPECT_FALSE(agree(DType::kFp32, {3, 4}, {3, INFINITY}, floats));

  tosa::Builder b;
  const double integers = RoundingTolerance(b.Finish({b(tosa::Op::kAbs, {b.Input(DType::kInt32, {1})})}));
  EXPECT_FALSE(agree(DType::kInt32, {1'000'001}, {1'000'000}, integers));
}

}  // namespace
}  // namespace tosavk::backend
