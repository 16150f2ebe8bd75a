// The choices that need no device: which one, which memory, and which quirks.
#include <gtest/gtest.h>

#include "vulkan/choice.h"
#include "vulkan/memory_types.h"
#include "vulkan/quirks.h"

namespace tosavk::vulkan {
namespace {

const std::vector<DeviceDescription> kDevices = {
    {.index = 0, .name = "llvmpipe", .type = "software"},
    {.index = 1, .name = "Intel Iris Xe", .type = "integrated"},
    {.index = 2, .name = "GeForce RTX 4090", .type = "discrete"}};

TEST(Choice, TakesTheBestThatMatches) {
  for (const auto& [wanted, index] :
       {std::pair{"auto", 2u}, {"gpu", 2}, {"software", 0}, {"1", 1}, {"IRIS", 1}, {"4090", 2}, {"e", 2}}) {
    EXPECT_EQ(ChooseDevice(kDevices, wanted, true).value(), index) << wanted;
  }
}

TEST(Choice, NeverTakesSoftwareUnasked) {
  const auto software = std::span(kDevices).first(1);
  EXPECT_EQ(ChooseDevice(software, "auto", false).error().code, ErrorCode::kRuntimeUnavailable);
  EXPECT_EQ(ChooseDevice(software, "gpu", true).error().code, ErrorCode::kRuntimeUnavailable);
  EXPECT_EQ(ChooseDevice(software, "auto", true).value(), 0u);
  EXPECT_TRUE(
      ChooseDevice(software, "auto", false).error().message.contains(R"(choose the device "software")"));
}

TEST(Choice, AMissingIndexIsNotPartOfAName) {
  EXPECT_TRUE(ChooseDevice(kDevices, "4", true).error().message.contains("2: GeForce RTX 4090 (discrete)"));
}

TEST(Choice, AQueueThatDoesNotDrawIsTakenUnlessOnlyItLacksTimestamps) {
  const auto choose = [](std::vector<QueueFamily> families) { return ChooseQueueFamily(families); };
  constexpr uint32_t kAll = 7, kComputes = 6, kCopies = 4;
  EXPECT_EQ(choose({{kAll, 64}, {kCopies, 64}, {kComputes, 64}, {kComputes, 64}}), 2u);
  EXPECT_EQ(choose({{kCopies, 64}, {kAll, 36}}), 1u);
  EXPECT_EQ(choose({{kComputes, 0}, {kAll, 64}}), 1u);
  EXPECT_EQ(choose({{kAll, 0}, {kCopies, 64}, {kComputes, 0}}), 2u);
  EXPECT_EQ(choose({{QueueFamily::kGraphics, 64}, {kCopies, 64}}), std::nullopt);
  EXPECT_EQ(choose({}), std::nullopt);
}

constexpr uint32_t kL = MemoryType::kLocal, kV = MemoryType::kVisible, kC = MemoryType::kCoherent,
                   kCached = MemoryType::kCached;
constexpr uint64_t kGiB = uint64_t{1} << 30;
using Ranks = std::vector<std::vector<uint32_t>>;

// Host, device, shared, staging and table.
Ranks RankAll(const std::vector<MemoryType>& types) {
  Ranks ranks;
  for (int i = 0; i < 5; ++i) ranks.push_back(RankMemoryTypes(types, static_cast<Purpose>(i)));
  return ranks;
}

TEST(MemoryTypes, ASmallBarServesOnlyTables) {
  EXPECT_EQ(RankAll({{0, 32 * kGiB},
                     {kL, 8 * kGiB},
                     {kV | kC, 32 * kGiB},
                     {kV | kC | kCached, 32 * kGiB},
                     {kL | kV | kC, kGiB / 4}}),
            (Ranks{{3, 2}, {1}, {3, 2}, {3, 2}, {4, 2, 3}}));
}

TEST(MemoryTypes, AFullBarIsTheLastResortOfTheRest) {
  // The last type is AMD's device-coherent memory, which needs a feature.
  EXPECT_EQ(RankAll({{kL, 16 * kGiB},
                     {kV | kC, 8 * kGiB},
                     {kL | kV | kC, 16 * kGiB},
                     {kV | kC | kCached, 8 * kGiB},
                     {kL | 0xc0, 16 * kGiB}}),
            (Ranks{{3, 1, 2}, {0, 2}, {2, 3, 1}, {3, 1, 2}, {2, 1, 3}}));
}

TEST(MemoryTypes, MobileReadsGoToCachedMemoryThoughItIsNotCoherent) {
  // The last type is lazily allocated.
  EXPECT_EQ(RankAll({{kL | kV | kC, 4 * kGiB}, {kL | kV | kCached, 4 * kGiB}, {kL | 0x10, 4 * kGiB}}),
            (Ranks{{0}, {0, 1}, {1, 0}, {1, 0}, {0, 1}}));
}

TEST(MemoryTypes, WithNoBarSharedMemoryIsTheHosts) {
  EXPECT_EQ(RankAll({{kL, kGiB}, {kV | kC, kGiB}}), (Ranks{{1}, {0}, {1}, {1}, {1}}));
}

TEST(MemoryTypes, AWindowServesWhenNothingElseDoes) {
  EXPECT_EQ(RankAll({{kL, 8 * kGiB}, {kL | kV | kC, kGiB / 4}}), (Ranks{{1}, {0}, {1}, {1}, {1}}));
}

TEST(Quirks, ApplyToTheirDriversAlone) {
  const auto after = [](DriverIdentity driver, uint32_t lanes = 32) {
    compiler::DeviceCaps caps{
        .int8_dot = true, .subgroup_size = lanes, .matrices = {{}}, .max_shader_iterations = UINT32_MAX};
    ApplyQuirks(driver, caps);
    return std::tuple(caps.int8_dot, caps.subgroup_size, caps.matrices.size(), caps.max_shader_iterations);
  };
  const auto untouched = std::tuple(true, 32u, size_t{1}, UINT32_MAX);
  EXPECT_EQ(after({0x10de, 4, 580u << 22}), untouched);
  EXPECT_EQ(after({0x10005, 13, 26 << 22 | 2 << 12}, 8), std::tuple(true, 8u, size_t{1}, UINT32_MAX));
  EXPECT_EQ(after({0x10005, 13, 26 << 22 | 2 << 12}, 16), std::tuple(true, 16u, size_t{0}, UINT32_MAX));
  EXPECT_EQ(after({0x106b, 14, 1}), untouched);
  EXPECT_EQ(after({0x10005, 13, 1}, 8), std::tuple(true, 8u, size_t{1}, 65535u));
  EXPECT_EQ(after({0x1002, 14, 1}), std::tuple(true, 0u, size_t{0}, UINT32_MAX));
  EXPECT_EQ(after({0x1002, 1, 1}), std::tuple(false, 32u, size_t{1}, UINT32_MAX));
  // Honeykrisp has lavapipe's vendor ID.
  EXPECT_EQ(after({0x10005, 26, 25 << 22}), untouched);
}

TEST(Quirks, OnlyHopperGoesUnmeasured) {
  const auto measured = [](DriverIdentity driver, compiler::FeatureMask mask = {}) {
    compiler::DeviceCaps caps{.needs_measuring = true};
    ApplyQuirks(driver, caps);
    return ApplyMask(caps, mask).needs_measuring;
  };
  constexpr DriverIdentity kH100{0x10de, 4, 580u << 22, 0x2330}, kRtx4090{0x10de, 4, 580u << 22, 0x2684};
  EXPECT_FALSE(measured(kH100));
  EXPECT_FALSE(measured(kH100, {.limits = true}));
  EXPECT_TRUE(measured(kH100, {.fitted_costs = true}));
  EXPECT_TRUE(measured(kRtx4090));
  EXPECT_TRUE(measured(kRtx4090, {.limits = true}));
}

TEST(Quirks, OldMoltenVkIsNotTrustedToKeepNans) {
  for (const uint32_t version : {10211, 10300, 10400}) {
    compiler::DeviceCaps caps{.keep_specials16 = true, .keep_specials32 = true};
    ApplyQuirks({0x106b, 14, version}, caps);
    EXPECT_EQ(caps.keep_specials16 || caps.keep_specials32, version == 10400);
  }
}

}  // namespace
}  // namespace tosavk::vulkan
