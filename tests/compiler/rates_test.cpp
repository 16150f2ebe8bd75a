// What follows from a device's rates.
#include <gtest/gtest.h>

#include "compiler/configure/choices.h"
#include "compiler/ir/print.h"
#include "tests/compiler/planning.h"
#include "tests/compiler/zoo.h"

namespace tosavk::compiler {
namespace {

using namespace zoo;

DeviceRates Times(double factor, const DeviceRates& r) {
  return {factor * r.bytes, factor * r.multiply_adds, factor * r.matrix_multiply_adds, factor * r.dispatches};
}

tosa::Graph Block() {
  Builder b;
  const ValueId x = LayerNorm(b, b.Input(DType::kFp16, {1, 200, 256}));
  return b.Finish({Softmax(b, Linear(b, Gelu(b, Linear(b, x, 1024)), 64), 2)});
}

std::vector<std::string> Sources(const DeviceCaps& caps) {
  std::vector<std::string> sources;
  const Plan plan = Compile(Block(), caps).value();
  for (const Kernel& kernel : plan.kernels) sources.push_back(kernel.source);
  return sources;
}

TEST(Rates, NeitherNoiseNorALowerClockChangesAnH100sPlan) {
  const DeviceRates& r = kHopperRates;
  const DeviceRates noisy{r.bytes * 0.85, r.multiply_adds * 1.1, r.matrix_multiply_adds * 0.9,
                          r.dispatches * 0.7};
  for (const DeviceRates& rates : {r, noisy, Times(0.2, r)})
    EXPECT_TRUE(Sources(WithRates(Hopper(), rates)) == Sources(Hopper()));
}

TEST(Rates, TheCostsFollowThem) {
  const auto over_hopper = [](const Workload& workload, const DeviceRates& rates) {
    const DeviceCaps caps = WithRates(Hopper(), rates);
    return CostModel(caps).Choose(workload).cycles / CostModel(Hopper()).Choose(workload).cycles;
  };
  const auto copy = [](double count) {
    return PointwiseWorkload{{.work = {0, count, 4 * count}, .bytes = 8 * count, .widest = 4},
                             static_cast<int64_t>(count)};
  };
  const ProductWorkload product{{1, 4096, 4096, 4096, DType::kFp16, DType::kFp32}, {0, 1, 2}, {0, 1, 2}};
  const DeviceRates& r = kHopperRates;
  EXPECT_NEAR(over_hopper(copy(1e8), {r.bytes / 4, r.multiply_adds, 0, r.dispatches}), 4, 0.5);
  EXPECT_NEAR(over_hopper(copy(16), {r.bytes, r.multiply_adds, 0, r.dispatches / 4}), 4, 0.5);
  EXPECT_GT(over_hopper(product, {r.bytes, r.multiply_adds, r.matrix_multiply_adds / 8, r.dispatches}), 3);
}

TEST(Rates, EmulatedMatricesAreNotUsed) {
  const auto uses = [](double ratio) {
    const Plan plan = Compile(Block(), WithRates(Hopper(), {1e11, 1e12, ratio * 1e12, 1e5})).value();
    return std::ranges::any_of(plan.kernels, &Kernel::matrix_units);
  };
  EXPECT_FALSE(uses(0.1));
  EXPECT_FALSE(uses(0.5));
  EXPECT_TRUE(uses(2));
}

// The times follow from the sizes, and not from the plan's own estimates.
TEST(Rates, SubmissionsStayShortOnDevicesAHundredTimesSlower) {
  constexpr int64_t kSide = 4096, kElements = 1 << 24;
  constexpr double kLongest = 0.05;
  Builder product, sum;
  const ValueId x = product.Input(DType::kFp32, {1, kSide, kSide}), y = sum.Input(DType::kFp32, {kElements});
  for (const auto& [name, record] : Devices()) {
    if (name == "floor") continue;
    const DeviceRates rates = Times(0.01, name == "hopper" ? kHopperRates : RatesOf(name));
    const DeviceCaps caps = WithRates(record, rates);
    // Of a full submission of such work.
    const auto seconds = [&](Builder b, Op op, ValueId operand, double of_all) {
      double work = 0;
      const Plan plan = Compile(b.Finish({b(op, {operand, operand})}), caps).value();
      for (const Dispatch& dispatch : plan.run.dispatches) {
        EXPECT_LE(dispatch.work, caps.max_submit_work) << name;
        work += static_cast<double>(dispatch.work);
      }
      return of_all * static_cast<double>(caps.max_submit_work) / work;
    };
    for (const double time :
         {seconds(product, Op::kMatMul, x, 1.0 * kSide * kSide * kSide / rates.multiply_adds),
          seconds(sum, Op::kAdd, y, 8.0 * kElements / rates.bytes),
          caps.max_submit_dispatches / rates.dispatches}) {
      EXPECT_LE(time, kLongest) << name;
      EXPECT_GT(time, kLongest / 10) << name;
    }
  }
}

TEST(Rates, ATunedChoiceOutlivesAChangeOfCosts) {
  Builder b;
  const ValueId x = b.Input(DType::kFp16, {1, 512, 512});
  const tosa::Graph graph = b.Finish({b(Op::kMatMul, {x, x})});
  Choices choices;
  const auto take_first = [&](const Workload& workload, const DeviceCaps& caps, const KernelConfig&) {
    const KernelConfig first = Candidates(workload, caps).front();
    choices[DigestOf(workload)] = Print(first);
    return first;
  };
  const auto label = [&](const DeviceCaps& caps, const ConfigChooser& choose) {
    return Compile(graph, caps, {.choose = choose}).value().run.dispatches.at(0).label;
  };
  const std::string tuned = label(Hopper(), take_first);
  const DeviceCaps refitted = WithRates(Hopper(), RatesOf("rdna3"));
  EXPECT_NE(label(refitted, nullptr), tuned);
  EXPECT_EQ(label(refitted, Follow(choices)), tuned);
}

}  // namespace
}  // namespace tosavk::compiler
