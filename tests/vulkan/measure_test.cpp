// Measuring a device, and keeping its rates. No test here depends on how long anything really takes.
#include "vulkan/measure.h"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <random>
#include <thread>

#include "tests/vulkan/support/harness.h"
#include "tests/vulkan/support/shim.h"
#include "vulkan/kept_rates.h"

namespace tosavk::vulkan {
namespace {

using compiler::DeviceCaps;
using compiler::DeviceRates;
using test::Must;

// It has a fifth of its clock for the first 60 ms, and a neighbour that holds up every other run.
struct SimulatedGpu {
  Benchmark At(double rate) {
    return {1 << 24, [=, this](uint32_t size) {
              const double work = 1e6 * size;
              const double seconds =
                  5e-6 + work / rate * (total < 0.06 ? 5 : 1) * (random() % 2 != 0 ? 1.7 : 1);
              total += seconds;
              longest = std::max(longest, seconds);
              return Sample{work, seconds};
            }};
  }
  std::mt19937 random{1};
  double total = 0, longest = 0;
};

TEST(Measuring, IsShortAndRightFromAnH100ToATenThousandthOfOne) {
  for (const double rate : {3e13, 3e11, 3e9}) {
    SimulatedGpu gpu;
    const std::vector<double> truth = {rate, 10 * rate, rate / 3, 2 * rate};
    std::vector<Benchmark> benchmarks;
    for (const double each : truth) benchmarks.push_back(gpu.At(each));
    const std::vector<double> rates = Must(BestRates(benchmarks));
    for (size_t i = 0; i < truth.size(); ++i) EXPECT_NEAR(rates[i] / truth[i], 1, 0.02) << rate;
    EXPECT_LT(gpu.total, 0.5) << rate;
    EXPECT_LT(gpu.longest, 0.01) << rate;
  }
}

TEST(Measuring, GivesRatesOnThisDeviceWithOrWithoutTimestamps) {
  for (const bool has_clock : {true, false}) {
    test::Shim shim;
    REPLACE(shim, vkGetPhysicalDeviceQueueFamilyProperties,
            [&](auto real, auto device, auto* count, auto* list) {
              real(device, count, list);
              for (uint32_t i = 0; list && !has_clock && i < *count; ++i) list[i].timestampValidBits = 0;
            });
    const auto device = Must(OpenDevice(test::TestOptions(), {.limits = !has_clock}, shim.seams()));
    const DeviceRates rates = Must(MeasureRates(*device));
    for (const double rate : {rates.bytes, rates.multiply_adds, rates.dispatches})
      EXPECT_TRUE(std::isnormal(rate));
    EXPECT_EQ(rates.matrix_multiply_adds > 0, !device->Caps().matrices.empty());
  }
}

TEST(Measuring, GoesOnWhenMemoryRunsOut) {
  BackendOptions options = test::TestOptions();
  options.budget.memory_bytes = 1;
  const auto device = Must(OpenDevice(options, {.matrix = true}));
  std::vector<std::unique_ptr<Memory>> hoard;
  while (auto memory = device->Allocate(1 << 20, 16, MemoryDomain::kDevice))
    hoard.push_back(std::move(*memory));
  hoard.pop_back();
  EXPECT_TRUE(std::isnormal(Must(MeasureRates(*device)).bytes));
}

// No two of its measurements would give the same costs.
class KeptRates : public testing::Test {
 protected:
  DeviceCaps Open(const std::string& in, std::string_view identity = "driver 1") {
    DeviceCaps caps{.needs_measuring = true};
    Must(ApplyKeptRates(
        in, identity, [&] { return DeviceRates{1e10 * (1 << ++measured), 1e12 / 3, 0, 1e5}; }, caps));
    return caps;
  }
  test::TemporaryFolder folder;
  std::atomic<int> measured = 0;
};

TEST_F(KeptRates, AreMeasuredOnceForAllWhoStartTogether) {
  std::vector<DeviceCaps> all(4);
  {
    std::vector<std::jthread> threads;
    for (DeviceCaps& caps : all) threads.emplace_back([&] { caps = Open(folder.path); });
  }
  EXPECT_EQ(std::ranges::count(all, Open(folder.path)), 4);
  EXPECT_EQ(measured, 1);
  EXPECT_NE(Open(folder.path, "driver 2").costs, all[0].costs);
}

TEST_F(KeptRates, AreMeasuredAgainAfterDamage) {
  Open(folder.path);
  std::fstream(std::filesystem::directory_iterator(folder.path)->path()).seekp(28) << '7';
  const DeviceCaps again = Open(folder.path);
  EXPECT_EQ(Open(folder.path), again);
  EXPECT_EQ(measured, 2);
}

TEST_F(KeptRates, ThatCannotBeKeptSizeSubmissionsButChooseNoTilings) {
  std::ofstream(os::Path(folder.path) / "file").put('x');
  for (const std::string& nowhere : {std::string(), folder.path + "/file/cache"}) {
    const DeviceCaps caps = Open(nowhere);
    EXPECT_EQ(caps.costs, DeviceCaps().costs);
    EXPECT_EQ(caps.max_submit_work, Open(folder.path).max_submit_work);
    EXPECT_GT(caps.work_per_byte, 0u);
  }
}

TEST(Opening, ADeviceTakesItsRatesAndLosesEmulatedMatrices) {
  const test::TemporaryFolder folder;
  BackendOptions options = test::TestOptions();
  options.cache_folder = folder.path;
  options.short_pieces = true;
  int measured = 0;
  const Seams seams{.measure = [&] { return ++measured, DeviceRates{1e9, 1e10, 2e9, 1e3}; }};
  for (int i = 0; i < 2; ++i) {
    const auto device = Must(OpenDevice(options, {.fitted_costs = true}, seams));
    EXPECT_TRUE(device->Caps().matrices.empty());
    EXPECT_FALSE(std::ranges::contains(device->Description().features, "matrix"));
    EXPECT_EQ(device->Caps().max_submit_work, (1u << 29) / 16);
    EXPECT_NE(device->Caps().costs, DeviceCaps().costs);
  }
  EXPECT_EQ(measured, 1);
}

}  // namespace
}  // namespace tosavk::vulkan
