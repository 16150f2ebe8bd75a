// Drivers that we do not have, played by the shim, and sizes at the edge of the one that we do.
#include <algorithm>
#include <cstring>
#include <thread>

#include "tests/backend/rig.h"
#include "tests/vulkan/support/fake_memory.h"

namespace tosavk::test {
namespace {

constexpr VkMemoryPropertyFlags kLocal = 1, kVisible = 2, kCoherent = 4, kCached = 8;
constexpr VkDeviceSize kMiB = 1 << 20;

void RunInEveryDomain(Rig rig) {
  const Program plain = rig.Load(TwoStageFile()), loop = rig.Load(CountdownFile());
  for (const MemoryDomain domain : Domains(rig->Description().capabilities)) {
    rig.domain = domain;
    EXPECT_EQ(rig.Run(plain, {Sequence(8, 1, 1)}), Sequence(8, -35, 1));
    EXPECT_EQ(rig.Run(loop, {{9}}), Ints{45});
    // More than both halves of the staging buffer, at an odd place.
    const Ints large = Sequence(1'100'000, 0, 3);
    const Buffer buffer = rig.Allocate(large.size() * 4 + 3);
    rig.Write(buffer, large, 3);
    EXPECT_TRUE(rig.Read(buffer, large.size(), 3) == large);
    Must(rig->FreeBuffer(buffer));
  }
}

TEST(Memory, ADiscreteCardWithASmallBar) {
  Shim shim;
  const FakeMemory memory(
      shim, {{kLocal, 0}, {kVisible | kCoherent | kCached, 1}, {kLocal | kVisible | kCoherent, 2}},
      {8192 * kMiB, 256 * kMiB, 256 * kMiB});
  Rig rig(TestOptions(), shim.seams());
  RunInEveryDomain(rig);

  const VkDeviceSize before = memory.UsedOfHeap(2);
  rig.domain = MemoryDomain::kDevice;
  rig.Allocate(40 * kMiB);
  rig.domain = MemoryDomain::kShared;
  rig.Allocate(40 * kMiB);
  EXPECT_EQ(memory.UsedOfHeap(2), before);
}

TEST(Memory, SharedBuffersMayBeLargerThanTheBar) {
  Shim shim;
  const FakeMemory memory(shim, {{kLocal, 0}, {kVisible | kCoherent, 1}, {kLocal | kVisible | kCoherent, 2}},
                          {256 * kMiB, 64 * kMiB, kMiB});
  Rig rig(TestOptions(), shim.seams());
  rig.domain = MemoryDomain::kShared;
  rig.Allocate(4 * kMiB);
  EXPECT_EQ(rig.Run(rig.Load(TotalFile()), {{5}}), Ints{105});
}

TEST(Memory, ACardWithNoBarHasEveryDomain) {
  Shim shim;
  const FakeMemory memory(shim, {{kLocal, 0}, {kVisible | kCoherent, 1}}, {64 * kMiB, 64 * kMiB});
  const Rig rig(TestOptions(), shim.seams());
  EXPECT_EQ(Must(rig->GetDeviceInfo()).capabilities, kHostVisibleMemory | kDeviceLocalMemory | kSharedMemory);
  RunInEveryDomain(rig);
}

TEST(Memory, NotCoherent) {
  Shim shim;
  // Shared buffers, staging and address tables all get the second type.
  const FakeMemory memory(shim, {{kVisible | kCoherent, 0}, {kLocal | kVisible | kCached, 0}}, {64 * kMiB});
  Rig rig(TestOptions(), shim.seams());
  const size_t at_open = shim.Count("vkFlushMappedMemoryRanges");
  RunInEveryDomain(rig);

  // A write must not bring back stale bytes of the atom that it shares with a result.
  rig.domain = MemoryDomain::kShared;
  const Buffer out = rig.Allocate(8);
  rig.Finish(Must(rig.Submit(rig.Load(TotalFile()), {rig.Filled({1}), out})));
  rig.Write(out, {7}, 4);
  EXPECT_EQ(rig.Read(out, 2), (Ints{101, 7}));
  EXPECT_GT(shim.Count("vkFlushMappedMemoryRanges"), at_open);
}

TEST(Memory, WritesThatShareAnAtomBothArrive) {
  Shim shim;
  const FakeMemory memory(shim, {{kVisible | kCoherent, 0}, {kLocal | kVisible | kCached, 0}}, {64 * kMiB});
  Rig rig(TestOptions(), shim.seams());
  rig.domain = MemoryDomain::kShared;
  const Buffer buffer = rig.Allocate(8);
  struct Overtaken : ByteSource {
    uint64_t Size() const override { return 4; }
    Result<> ReadAt(uint64_t, std::span<std::byte> target) const override {
      std::ranges::fill(target, std::byte{1});
      std::thread(meanwhile).join();
      return {};
    }
    std::function<void()> meanwhile;
  } source;
  source.meanwhile = [&] { rig.Write(buffer, {7}, 4); };
  Must(rig->WriteBuffer(buffer, 0, source));
  EXPECT_EQ(rig.Read(buffer, 2), (Ints{0x01010101, 7}));
}

TEST(Memory, BuffersShareAllocationsAndRunningOutOfThemIsALimit) {
  Shim shim;
  const FakeMemory memory(shim, {{kLocal | kVisible | kCoherent}}, {64 * kMiB}, /*max_allocations=*/4);
  const Rig rig(TestOptions(), shim.seams());
  for (int i = 0; i < 5000; ++i) rig.Allocate(16);
  EXPECT_EQ(memory.allocations(), 1u);
  for (int i = 0; i < 3; ++i) rig.Allocate(9 * kMiB);
  EXPECT_EQ(Outcome(rig->AllocateBuffer(rig.context, {9 * kMiB})), "ResourceLimit");
}

TEST(Isolation, NoContextSeesAnothersBytes) {
  // The plan is changed to show what its arena holds before anything is written there.
  const auto expose = [](compiler::Plan& plan) {
    for (size_t i = 0; i + 1 < plan.run.dispatches.size(); ++i) {
      std::string& source = plan.kernels[plan.run.dispatches[i].kernel].source;
      source.insert(source.find('{', source.find("void main")) + 1, "if (gl_NumWorkGroups.z == 1) return;");
    }
  };
  tosa::Builder b;
  const tosa::ValueId sums = b(tosa::Op::kReduceSum, {b.Input(DType::kInt32, {2, 64})}, {.axis = 0});
  const File file = FileOf(b.Finish({b(tosa::Op::kAbs, {sums})}));
  Rig rig(TestOptions("fusion"), {.edit_plan = expose});
  for (const MemoryDomain domain : Domains(rig->Description().capabilities)) {
    rig.domain = domain;
    const Rig other = rig.Sibling();
    const auto leave_secrets = [&] { Must(other->FreeBuffer(other.Filled(Ints(65536, 0x5ec7e7)))); };
    leave_secrets();
    EXPECT_EQ(rig.Run(rig.Load(file), {Sequence(128, 1, 1)}), Ints(64, 0));
    leave_secrets();
    EXPECT_EQ(rig.Read(rig.Allocate(4093 * 4), 4093), Ints(4093, 0));
  }
}

// A product that matrix units can do, of whole numbers so that every kernel gives the same bits.
struct Fallback : testing::Test {
  static constexpr int kSize = 32;

  ProgramInfo LoadAndCheck(const Rig& rig) {
    tosa::Builder b;
    const tosa::ValueId x = b.Input(DType::kInt8, {1, kSize, kSize});
    const Program program = rig.Load(FileOf(b.Finish({b(tosa::Op::kMatMul, {x, x})})));
    Ints packed = Sequence(kSize * kSize / 4, 0x01fe80a3, 0x00010305), expected(kSize * kSize);
    const auto* a = reinterpret_cast<const int8_t*>(packed.data());
    for (int i = 0; i < kSize * kSize; ++i) {
      for (int k = 0; k < kSize; ++k) expected[i] += a[i / kSize * kSize + k] * a[k * kSize + i % kSize];
    }
    EXPECT_TRUE(rig.Run(program, {packed}) == expected);
    return Must(rig->DescribeProgram(program));
  }

  static bool UsesMatrices(const ProgramInfo& info) {
    return std::ranges::any_of(info.plan.kernels, &KernelSummary::matrix_units);
  }

  Shim shim;
};

TEST_F(Fallback, AFastPathIsCheckedOnceAndDroppedIfItIsWrong) {
  for (const bool corrupt : {false, true}) {
    std::vector<std::string> checks;
    const Rig rig(TestOptions(), {.edit_self_check = [&](compiler::Plan& plan) {
                    std::string& source = plan.kernels.back().source;
                    checks.push_back(source);
                    if (corrupt) source.insert(source.rfind('}'), "y[0] = 12345;");
                  }});
    if (std::ranges::count(rig->Description().features, "matrix") == 0) GTEST_SKIP() << "no matrix units";
    for (int i = 0; i < 2; ++i) {
      const ProgramInfo info = LoadAndCheck(rig);
      EXPECT_EQ(UsesMatrices(info), !corrupt);
      EXPECT_EQ(info.fallbacks.empty(), !corrupt);
    }
    EXPECT_FALSE(checks.empty());
    EXPECT_EQ(std::set(checks.begin(), checks.end()).size(), checks.size());
  }
}

TEST_F(Fallback, APathThatIsWrongOnlyInGeneratedKernelsIsDropped) {
  const Rig rig(TestOptions(), {.edit_self_check = [](compiler::Plan& plan) {
                  for (compiler::Kernel& kernel : plan.kernels) {
                    if (kernel.family == "self-check") continue;
                    kernel.source.insert(kernel.source.find("layout(local_size_x"),
                                         "#define coopMatMulAdd(a, b, c) (c)\n");
                  }
                }});
  if (std::ranges::count(rig->Description().features, "matrix") == 0) GTEST_SKIP() << "no matrix units";
  const ProgramInfo info = LoadAndCheck(rig);
  EXPECT_FALSE(UsesMatrices(info));
  EXPECT_FALSE(info.fallbacks.empty());
}

TEST_F(Fallback, MatricesOfAnUnknownLayoutAreStillUsedAndItIsSaid) {
  // A driver of which no earlier test has left the layouts, and which refuses to compile the probe.
  REPLACE(shim, vkGetPhysicalDeviceProperties2, [&](auto real, auto device, auto* all) {
    real(device, all);
    all->properties.driverVersion += 29;
  });
  bool is_probe = false;
  REPLACE(shim, vkCreateShaderModule, [&](auto real, auto device, auto* info, auto... rest) {
    is_probe = std::string_view(reinterpret_cast<const char*>(info->pCode), info->codeSize).contains("along");
    return real(device, info, rest...);
  });
  bool is_open = false;
  REPLACE(shim, vkCreateComputePipelines,
          [&](auto real, auto... all) { return is_probe && !is_open ? VK_ERROR_UNKNOWN : real(all...); });
  const Rig rig(TestOptions(), shim.seams());
  is_open = true;
  if (std::ranges::count(rig->Description().features, "matrix") == 0) GTEST_SKIP() << "no matrix units";
  const ProgramInfo info = LoadAndCheck(rig);
  EXPECT_TRUE(UsesMatrices(info));
  ASSERT_FALSE(info.fallbacks.empty());
  EXPECT_TRUE(info.fallbacks[0].contains("layout is not known"));
}

TEST_F(Fallback, ARefusedKernelGivesWayToPlainerOnesAndThenToAnError) {
  const Rig rig(TestOptions(), shim.seams());
  const bool matrices = UsesMatrices(LoadAndCheck(rig));
  for (size_t refusals = 1; refusals <= (matrices ? 2u : 1u); ++refusals) {
    shim.Fail("vkCreateComputePipelines", VK_ERROR_UNKNOWN, 0, refusals);
    // Its own context has the pipelines already.
    const ProgramInfo info = LoadAndCheck(rig.Sibling());
    EXPECT_FALSE(UsesMatrices(info));
    EXPECT_FALSE(info.fallbacks.empty());
  }
  shim.Fail("vkCreateComputePipelines", VK_ERROR_UNKNOWN, 0, SIZE_MAX);
  EXPECT_EQ(Outcome(rig->LoadProgram(rig.context, Artifact(SpanSource(TotalFile())))), "Unsupported");
}

TEST_F(Fallback, ANullPipelineIsNeverBound) {
  bool opened = false;
  REPLACE(shim, vkCreateComputePipelines,
          [&](auto real, auto... arguments) { return opened ? VK_SUCCESS : real(arguments...); });
  const Rig rig(TestOptions(), shim.seams());
  opened = true;
  const size_t at_open = shim.Count("vkCmdBindPipeline");
  EXPECT_EQ(Outcome(rig->LoadProgram(rig.context, Artifact(SpanSource(TotalFile())))), "Unsupported");
  EXPECT_EQ(shim.Count("vkCmdBindPipeline"), at_open);
}

TEST(LoadProgress, FalseEndsTheLoad) {
  BackendOptions options = TestOptions("fusion");
  uint32_t calls = 0;
  options.on_load_progress = [&](uint32_t, uint32_t) { return ++calls > 1; };
  const Rig rig(options);
  EXPECT_EQ(Outcome(rig->LoadProgram(rig.context, Artifact(SpanSource(TwoStageFile())))), "DeadlineExpired");
  EXPECT_EQ(calls, 1u);
  EXPECT_EQ(rig->GetResourceCounts().programs, 0u);
  EXPECT_EQ(rig.Run(rig.Load(TwoStageFile()), {Sequence(8, 1, 1)}), Sequence(8, -35, 1));
}

TEST(PipelineCache, NothingIsCompiledWhenWarmAndDamageIsRebuilt) {
  const TemporaryFolder folder;
  BackendOptions options = TestOptions("fusion");
  options.cache_folder = folder.path;
  uint32_t progress = 0, driver_version = 0;
  options.on_load_progress = [&](uint32_t done, uint32_t) {
    EXPECT_EQ(done, ++progress);
    return true;
  };
  Shim shim;
  REPLACE(shim, vkGetPhysicalDeviceProperties2, [&](auto real, auto device, auto* all) {
    real(device, all);
    all->properties.driverVersion += driver_version;
  });
  const auto compiled = [&] {
    progress = 0;
    const Rig rig(options, shim.seams());
    const Program program = rig.Load(TwoStageFile());
    EXPECT_EQ(rig.Run(program, {Sequence(8, 1, 1)}), Sequence(8, -35, 1));
    const ProgramInfo info = Must(rig->DescribeProgram(program));
    EXPECT_EQ(progress, info.kernels_compiled + info.kernels_from_cache);
    return info.kernels_compiled;
  };
  const uint32_t all = compiled();
  EXPECT_GT(all, 1u);
  EXPECT_EQ(compiled(), 0u);
  for (const auto& file : std::filesystem::directory_iterator(folder.path))
    resize_file(file, file.file_size() - 1);
  EXPECT_EQ(compiled(), all);
  EXPECT_EQ(compiled(), 0u);
  driver_version = 1;
  EXPECT_EQ(compiled(), all);
}

TEST(StartUp, PortabilityIsOptedIntoAndAComputeOnlyQueueWillDo) {
  Shim shim;
  bool enumerates = false, subset = false;
  constexpr std::string_view kSubset = "VK_KHR_portability_subset";
  REPLACE(shim, vkCreateInstance, [&](auto real, auto* info, auto... rest) {
    enumerates = info->flags & VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    return real(info, rest...);
  });
  REPLACE(shim, vkEnumerateDeviceExtensionProperties,
          [&](auto real, auto device, auto* layer, auto* count, auto* list) {
            const VkResult result = real(device, layer, count, list);
            if (list) std::strcpy(list[*count].extensionName, kSubset.data());
            ++*count;
            return result;
          });
  REPLACE(shim, vkCreateDevice, [&](auto real, auto device, auto* asked, auto... rest) {
    VkDeviceCreateInfo info = *asked;
    std::vector<const char*> names(info.ppEnabledExtensionNames,
                                   info.ppEnabledExtensionNames + info.enabledExtensionCount);
    subset = std::erase(names, kSubset) == 1;
    info.enabledExtensionCount = static_cast<uint32_t>(names.size());
    info.ppEnabledExtensionNames = names.data();
    return real(device, &info, rest...);
  });
  REPLACE(shim, vkGetPhysicalDeviceQueueFamilyProperties,
          [](auto real, auto device, auto* count, auto* list) {
            real(device, count, list);
            for (uint32_t i = 0; list && i < *count; ++i) list[i].queueFlags &= VK_QUEUE_COMPUTE_BIT;
          });
  const Rig rig(TestOptions(), shim.seams());
  EXPECT_EQ(rig.Run(rig.Load(TotalFile()), {{1}}), Ints{101});
  EXPECT_TRUE(enumerates && subset);
}

TEST(StartUp, UntrustedKernelsOnASoftwareDriverGetRobustAccessAndNoAddresses) {
  Shim shim;
  bool is_robust = false;
  REPLACE(shim, vkCreateDevice, [&](auto real, auto device, auto* info, auto... rest) {
    for (auto* next = static_cast<const VkBaseInStructure*>(info->pNext); next; next = next->pNext) {
      if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2)
        is_robust = reinterpret_cast<const VkPhysicalDeviceFeatures2*>(next)->features.robustBufferAccess;
    }
    return real(device, info, rest...);
  });
  BackendOptions options = TestOptions();
  options.untrusted = true;
  const Rig rig(options, shim.seams());
  EXPECT_EQ(rig.Run(rig.Load(TotalFile()), {{1}}), Ints{101});

  std::vector<std::string> features = Rig()->Description().features;
  if (rig->Description().type == "software") std::erase(features, "addresses");
  EXPECT_EQ(rig->Description().features, features);
  EXPECT_EQ(is_robust, !std::ranges::contains(features, "addresses"));
}

TEST(StartUp, AVulkan11DeviceGetsItsFeaturesThroughExtensions) {
  Shim shim;
  REPLACE(shim, vkEnumerateInstanceVersion,
          [](auto, uint32_t* version) { return *version = VK_API_VERSION_1_1, VK_SUCCESS; });
  const Rig rig(TestOptions(), shim.seams());
  EXPECT_EQ(std::ranges::count(rig->Description().features, "matrix"), 0);
  RunInEveryDomain(rig);
}

TEST(StartUp, RoundingThatIsOneForAllWidthsIsUsedIfAllOfferIt) {
  for (const bool halves_too : {false, true}) {
    Shim shim;
    REPLACE(shim, vkGetPhysicalDeviceProperties2, [&](auto real, auto device, auto* properties) {
      real(device, properties);
      for (auto* next = static_cast<VkBaseOutStructure*>(properties->pNext); next; next = next->pNext) {
        if (next->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES) continue;
        auto& floats = *reinterpret_cast<VkPhysicalDeviceFloatControlsProperties*>(next);
        floats.roundingModeIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
        floats.shaderRoundingModeRTEFloat16 = halves_too;
        floats.shaderRoundingModeRTEFloat32 = true;
      }
    });
    const auto device = Must(vulkan::OpenDevice(TestOptions(), {}, shim.seams()));
    EXPECT_EQ(device->Caps().round_to_even16, halves_too);
    EXPECT_EQ(device->Caps().round_to_even32, halves_too);
  }
}

TEST(StartUp, EachReasonForHavingNoDeviceIsNamed) {
  const auto reason = [](const Shim& shim) {
    const Error error = backend::Open(TestOptions(), shim.seams()).error();
    EXPECT_EQ(error.code, ErrorCode::kRuntimeUnavailable);
    return error.message;
  };
  Shim shim;
  shim.Fail("vkCreateInstance", VK_ERROR_INCOMPATIBLE_DRIVER);
  EXPECT_TRUE(reason(shim).contains("no Vulkan driver"));
  shim.Fail("vkCreateInstance", VK_ERROR_LAYER_NOT_PRESENT);
  EXPECT_TRUE(reason(shim).contains("VK_LAYER_KHRONOS_validation"));
  REPLACE(shim, vkGetPhysicalDeviceMemoryProperties, [](auto, auto, auto* memory) { *memory = {}; });
  EXPECT_TRUE(reason(shim).contains("memory"));
  REPLACE(shim, vkGetPhysicalDeviceMemoryProperties,
          [](auto real, auto... arguments) { real(arguments...); });
  REPLACE(shim, vkGetPhysicalDeviceProperties, [](auto real, auto device, auto* properties) {
    real(device, properties);
    properties->apiVersion = VK_API_VERSION_1_0;
  });
  EXPECT_TRUE(reason(shim).contains("Vulkan 1.1"));
}

// Subtracts at `offset` in three buffers of the device, and checks the end of the result.
void CheckLastElements(Rig rig, int64_t count, uint64_t offset) {
  rig.domain = MemoryDomain::kDevice;
  const Program program = rig.Load(SubtractFile(count));
  const uint64_t bytes = offset + static_cast<uint64_t>(count) * 4;
  const std::vector buffers = {rig.Allocate(bytes), rig.Allocate(bytes), rig.Allocate(bytes)};
  rig.Write(buffers[0], {50, 60}, bytes - 8);
  rig.Write(buffers[1], {1, 2}, bytes - 8);
  rig.Write(buffers[2], {-1}, bytes - 12);
  auto bindings = rig.Bind(program, buffers);
  for (BindingRef& binding : bindings) binding.range.offset = offset;
  EXPECT_EQ(rig.Finish(Must(rig->Submit(rig.queue, program, bindings))), kComplete);
  EXPECT_EQ(rig.Read(buffers[2], 3, bytes - 12), (Ints{0, 49, 58}));
  for (const Buffer buffer : buffers) Must(rig->FreeBuffer(buffer));
}

TEST(Sizes, ATensorOver128MiBRunsOrIsRefusedByName) {
  constexpr int64_t kCount = 129 * kMiB / 4 + 3;
  const Rig least(TestOptions("all"));
  EXPECT_EQ(Outcome(least->LoadProgram(least.context, Artifact(SpanSource(SubtractFile(kCount))))),
            "ResourceLimit");
  CheckLastElements(Rig(), kCount, 0);
}

TEST(Sizes, Over4GiBAreLiveOnHardware) {
  const Rig rig;
  if (rig->Description().type != "discrete") GTEST_SKIP() << "needs a discrete GPU with 14 GiB";
  CheckLastElements(rig, 1792 * kMiB / 4, 0);
  if (Must(rig->GetDeviceInfo()).limits.max_buffer_bytes > 4200 * kMiB)
    CheckLastElements(rig, 1000, 4100 * kMiB);
}

}  // namespace
}  // namespace tosavk::test
