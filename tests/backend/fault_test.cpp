// Fails each Vulkan call of a whole life cycle in turn, and shows that the checks here can fail.
#include <optional>

#include "base/result.h"
#include "tests/backend/rig.h"
#include "tests/vulkan/support/fake_memory.h"

namespace tosavk::test {
namespace {

// From the contract, not from the backend's own table.
ErrorCode CodeFor(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_OUT_OF_POOL_MEMORY:
    case VK_ERROR_FRAGMENTED_POOL:
    case VK_ERROR_FRAGMENTATION: return ErrorCode::kOutOfMemory;
    case VK_ERROR_TOO_MANY_OBJECTS: return ErrorCode::kResourceLimit;
    case VK_ERROR_MEMORY_MAP_FAILED: return ErrorCode::kIncompatible;
    case VK_ERROR_DEVICE_LOST: return ErrorCode::kDeviceLost;
    default: return ErrorCode::kExternal;
  }
}

// A caller who meets one fault. Unless the device is lost, it tries again and must get right answers.
class LifeCycle {
 public:
  LifeCycle(const Shim& shim, VkResult fault) : shim_(shim), fault_(fault) {}

  void Run(const BackendOptions& options) {
    auto opened = backend::Open(options, shim_.seams());
    if (!opened) {
      const ErrorCode code = CodeFor(fault_);
      EXPECT_EQ(opened.error().code, code == ErrorCode::kExternal ? ErrorCode::kRuntimeUnavailable : code);
      return;
    }
    Rig rig(std::move(*opened));
    try {
      // One run that its caller submits whole, and one whose submissions the scheduler submits.
      Exercise(rig, TwoStageFile(), MemoryDomain::kDevice, Sequence(8, 1, 1), Sequence(8, -35, 1));
      Exercise(rig, CountdownFile(), MemoryDomain::kShared, {1}, {1});
    } catch (const Lost&) {
      EXPECT_EQ(Outcome(rig->CreateContext()), "DeviceLost");
      EXPECT_EQ(Outcome(rig->AllocateBuffer(rig.context, {4})), "DeviceLost");
      EXPECT_EQ(Outcome(rig->WriteBuffer(buffers_.empty() ? Buffer{} : buffers_[0], 0, SpanSource(File(4)))),
                "DeviceLost");
      EXPECT_EQ(Outcome(rig->Submit(rig.queue, {}, {})), "DeviceLost");
    }
    for (const Buffer buffer : buffers_) Must(rig->FreeBuffer(buffer));
    for (const Program program : programs_) Must(rig->UnloadProgram(program));
    Must(rig->DestroyQueue(rig.queue));
    Must(rig->DestroyContext(rig.context));
    EXPECT_EQ(rig->GetResourceCounts(), ResourceCounts());
  }

  static inline size_t indeterminate = 0, rejected = 0;

 private:
  struct Lost {};

  void Expect(const Error& error) const {
    EXPECT_EQ(shim_.Injected(), 1u) << error.message;
    EXPECT_FALSE(error.message.empty());
    // A kernel that the driver refuses has an error of its own.
    if (error.code == ErrorCode::kUnsupported && error.message.contains("compiling")) return;
    EXPECT_EQ(error.code, CodeFor(fault_)) << error.message;
    EXPECT_EQ(error.external_code, error.code == ErrorCode::kExternal ? fault_ : 0);
    if (error.code == ErrorCode::kDeviceLost) throw Lost();
  }

  template <typename F>
  auto Persist(const F& call) const -> typename std::invoke_result_t<F>::value_type {
    auto first = call();
    if (first) return Must(std::move(first));
    Expect(Cause(first.error()));
    return Must(call());
  }

  // False if the fault kept the run from completing.
  bool RunOnce(const Rig& rig, Program program, const std::vector<Buffer>& buffers) const {
    const SubmitResult submitted = rig.Submit(program, buffers);
    if (!submitted && submitted.error().kind == FailureKind::kRejected) {
      ++rejected;
      EXPECT_NE(fault_, VK_ERROR_DEVICE_LOST);
      EXPECT_EQ(rig->GetResourceCounts().events, 0u);
      Expect(submitted.error().error);
      return false;
    }
    indeterminate += !submitted;
    const Event event = submitted ? *submitted : submitted.error().event;
    Persist([&] { return rig->PollEvent(event); });
    const EventState state = Persist([&] { return rig->WaitEvent(event); });
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Must(rig->PollEvent(event)), state);
    const Result<> cause = rig->EventError(event);
    Must(rig->DestroyEvent(event));
    EXPECT_EQ(state.status, cause ? EventStatus::kComplete : EventStatus::kFailed);
    EXPECT_TRUE(submitted || !cause);
    if (cause) return true;
    EXPECT_EQ(state.error, cause.error().code);
    Expect(cause.error());
    return false;
  }

  void Exercise(const Rig& rig, const File& file, MemoryDomain domain, const Ints& input,
                const Ints& expected) {
    if (domain == MemoryDomain::kShared && !(rig->Description().capabilities & kSharedMemory))
      domain = MemoryDomain::kHost;
    for (const MemoryDomain where : {domain, domain}) {
      buffers_.push_back(Persist([&] { return rig->AllocateBuffer(rig.context, {32, 16, where}); }).buffer);
    }
    const std::vector buffers(buffers_.end() - 2, buffers_.end());
    Persist([&] { return rig->WriteBuffer(buffers[0], 0, SpanSource(std::as_bytes(std::span(input)))); });
    const Program program =
        Persist([&] { return rig->LoadProgram(rig.context, Artifact(SpanSource(file))); });
    programs_.push_back(program);
    if (!RunOnce(rig, program, buffers)) {
      EXPECT_TRUE(RunOnce(rig, program, buffers));
    }
    Ints output(expected.size());
    SpanSink sink(std::as_writable_bytes(std::span(output)));
    Persist([&] { return rig->ReadBuffer(buffers[1], 0, sink); });
    EXPECT_EQ(output, expected);
    if (domain == MemoryDomain::kDevice) {
      Persist([&] { return rig->Profile(rig.queue, program, rig.Bind(program, buffers)); });
    }
  }

  const Shim& shim_;
  const VkResult fault_;
  std::vector<Buffer> buffers_;
  std::vector<Program> programs_;
};

// The quick form gives each call one of its results in rotation, and device loss where it can give
// that. It leaves to the full form the calls of the second device that the first also makes.
TEST(FaultSweep, EveryCallFailsInTurn) {
  const TemporaryFolder cache;
  std::set<std::string_view> swept;
  for (const bool least : {false, true}) {
    BackendOptions options = TestOptions(least ? "all,fusion" : "fusion");
    options.cache_folder = cache.path;
    const auto live = [&](std::string_view call, VkResult fault, size_t skip) {
      SCOPED_TRACE(
          Format("{}: call {} of {} gives {}", options.without, skip, call, static_cast<int>(fault)));
      Shim shim;
      std::optional<FakeMemory> memory;
      if (least)
        memory.emplace(shim, std::vector<VkMemoryType>{{0x7}, {0xb}}, std::vector<VkDeviceSize>{64 << 20});
      if (fault != VK_SUCCESS) shim.Fail(call, fault, skip);
      if (FullLane()) std::filesystem::remove_all(cache.path);
      LifeCycle(shim, fault).Run(options);
      EXPECT_EQ(shim.LiveObjects(), 0u);
      // How often these two are called depends on timing.
      if (fault != VK_SUCCESS && call != "vkGetFenceStatus" && call != "vkWaitForFences") {
        EXPECT_EQ(shim.Injected(), 1u);
      }
      return shim.Calls();
    };

    live("", VK_SUCCESS, 0);  // Fills the cache, which changes the calls of the next.
    for (const auto& [call, count] : live("", VK_SUCCESS, 0)) {
      if (!swept.insert(call).second && !FullLane()) continue;
      const std::span<const VkResult> faults = Shim::FailuresOf(call);
      for (size_t skip = 0; skip < std::min<size_t>(count, 64); ++skip) {
        for (const VkResult fault : faults) {
          if (FullLane() || fault == VK_ERROR_DEVICE_LOST || fault == faults[skip % faults.size()])
            live(call, fault, skip);
          if (HasFailure()) return;
        }
      }
    }
  }
  EXPECT_GT(LifeCycle::indeterminate, 0u);
  EXPECT_GT(LifeCycle::rejected, 0u);
}

TEST(Loss, AFenceThatSignalledOnALostDeviceIsNotTrusted) {
  Shim shim;
  const Rig rig(TestOptions(), shim.seams());
  const Rig other = rig.Sibling();
  const Program program = rig.Load(TotalFile());
  const Event seen = Must(rig.Submit(program, {rig.Allocate(4), rig.Allocate(4)}));
  Must(rig->WaitEvent(seen));
  const Event unseen = Must(rig.Submit(program, {rig.Allocate(4), rig.Allocate(4)}));
  shim.Fail("vkQueueSubmit", VK_ERROR_DEVICE_LOST);
  EXPECT_EQ(Outcome(other->AllocateBuffer(other.context, {4})), "DeviceLost");
  EXPECT_EQ(Must(rig->PollEvent(unseen)), (EventState{EventStatus::kFailed, ErrorCode::kDeviceLost}));
  EXPECT_EQ(Must(rig->PollEvent(seen)), kComplete);
}

// With whatever validation says gathered in `log`.
struct Planted : testing::Test {
  Planted() {
    options.on_validation_message = [this](std::string_view message) { log += message; };
  }
  Shim shim;
  BackendOptions options = TestOptions();
  std::string log;
};

TEST_F(Planted, ALeakIsCaught) {
  REPLACE(shim, vkDestroyFence, [](auto...) {});
  Rig(options, shim.seams()).Load(TotalFile());
  EXPECT_GT(shim.LiveObjects(), 0u);
  EXPECT_EQ(log.contains("VUID-vkDestroyDevice-device-05137"), Validating()) << log;
}

TEST_F(Planted, AHazardIsCaught) {
  if (!Validating()) GTEST_SKIP() << "TOSAVK_TEST_VALIDATION=0";
  REPLACE(shim, vkCmdFillBuffer,
          [](auto real, auto... arguments) { real(arguments...), real(arguments...); });
  Rig(options, shim.seams()).Load(TotalFile());
  EXPECT_TRUE(log.contains("SYNC-HAZARD-WRITE-AFTER-WRITE")) << log;
}

TEST_F(Planted, ADroppedBarrierIsCaught) {
  options.without = "fusion";
  for (const size_t dispatch : {1, 2}) {
    const Rig rig(options, {.edit_plan = [&](compiler::Plan& plan) {
                    plan.run.dispatches.at(dispatch).barrier = false;
                  }});
    const auto loaded = rig->LoadProgram(rig.context, Artifact(SpanSource(TwoStageFile())));
    ASSERT_FALSE(loaded);
    EXPECT_TRUE(loaded.error().message.contains("barrier")) << loaded.error().message;
  }
}

TEST_F(Planted, AKernelThatUsesAMaskedFeatureIsCaught) {
  if (!Validating()) GTEST_SKIP() << "TOSAVK_TEST_VALIDATION=0";
  options.without = "int64";
  const auto widen = [](compiler::Plan& plan) {
    std::string& source = plan.kernels[0].source;
    source.insert(source.find('\n') + 1, "#extension GL_ARB_gpu_shader_int64 : require\nint64_t wide = 1;\n");
  };
  Rig(options, {.edit_plan = widen}).Load(SubtractFile(1));
  EXPECT_TRUE(log.contains("Int64")) << log;
}

}  // namespace
}  // namespace tosavk::test
