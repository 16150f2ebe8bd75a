// Host memory: what must not allocate, and what happens when allocating fails.
#include <cstdlib>
#include <thread>

#include "tests/backend/rig.h"
#include "tests/vulkan/support/shim.h"
#include "tosavk/session.h"

namespace {

// Of this thread, outside the driver. Allocation number `failing` throws.
thread_local int64_t allocations = 0, failing = -1;
thread_local size_t failing_size = SIZE_MAX;  // And so does each of this size.

}  // namespace

void* operator new(size_t bytes) {
  if (bytes == failing_size) throw std::bad_alloc();
  if (!tosavk::test::Shim::InsideCall() && allocations++ == failing) throw std::bad_alloc();
  if (void* memory = std::malloc(bytes ? bytes : 1)) return memory;
  throw std::bad_alloc();
}
// A sanitizer's own would not call the one above.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes ? bytes : 1); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tosavk::test {
namespace {

TEST(HostMemory, PollingAllocatesNothingAndStartsNoThread) {
  Shim shim;
  BackendOptions options = TestOptions();
  options.gate_submissions = true;
  const Rig rig(options, shim.seams());
  for (const File& file : {TotalFile(), CountdownFile()}) {
    const Program program = rig.Load(file);
    rig.Run(program, {{3}});
    const size_t threads = ThreadCount();
    const Event event = Must(rig.Submit(program, {rig.Filled({3}), rig.Allocate(4)}));
    const int64_t before = allocations;
    const bool was_pending = rig->PollEvent(event) == kPending;
    const bool opened = rig->OpenGate(event).has_value();
    while (opened && rig->PollEvent(event) == kPending) std::this_thread::yield();
    EXPECT_EQ(allocations, before);
    EXPECT_TRUE(was_pending && rig->PollEvent(event) == kComplete);
    EXPECT_LE(ThreadCount(), threads);
  }
}

// Fails each allocation of the call in turn, until it gets through.
template <typename F>
auto Starve(const Backend& backend, const F& call) {
  const ResourceCounts counts = backend.GetResourceCounts();
  for (int64_t n = 0;; n += FullLane() || n < 64 ? 1 : 5) {
    failing = allocations + n;
    auto result = call();
    const bool starved = allocations > std::exchange(failing, -1);
    if (result || !starved) return Must(std::move(result));
    EXPECT_EQ(Outcome(result), "OutOfMemory");
    EXPECT_EQ(backend.GetResourceCounts(), counts);
  }
}

TEST(HostMemory, RunningOutIsAnErrorThatLeavesNothingBehind) {
  Shim shim;
  const TemporaryFolder cache;
  for (const char* without : {"", "all"}) {
    BackendOptions options = TestOptions(without);
    // glslang is not written to be unwound, so a warm cache keeps it out of this.
    options.cache_folder = cache.path;
    const Rig rig(options, shim.seams());
    for (const auto& [file, expected] : {std::pair{TotalFile(), 104}, {CountdownFile(), 10}}) {
      rig.Load(file);
      const SpanSource source(file);
      const Program program =
          Starve(*rig.backend, [&] { return rig->LoadProgram(rig.context, Artifact(source)); });
      const Buffer out = Starve(*rig.backend, [&] { return rig->AllocateBuffer(rig.context, {4}); }).buffer;
      const auto bindings = rig.Bind(program, {rig.Filled({4}), out});
      Starve(*rig.backend, [&] { return rig->CreateContext(); });
      Starve(*rig.backend, [&] { return rig->DescribeProgram(program); });
      EXPECT_EQ(rig.Finish(Starve(*rig.backend, [&] { return rig->Submit(rig.queue, program, bindings); })),
                kComplete);
      EXPECT_EQ(rig.Read(out, 1), Ints{expected});
    }
  }
  EXPECT_EQ(shim.LiveObjects(), 0u);
}

TEST(HostMemory, ASessionWithNoRoomForItsResultsGivesAnError) {
  constexpr int64_t kCount = 12345;
  const Device device = Must(Device::Open(TestOptions()));
  const Session session = Must(Session::Load(device, SpanSource(SubtractFile(kCount))));
  const std::vector inputs(2, HostTensor{"", DType::kInt32, {kCount}, File(4 * kCount)});
  Must(session.Run(inputs));
  const ResourceCounts counts = device.backend().GetResourceCounts();
  failing_size = 4 * kCount;
  EXPECT_EQ(Outcome(session.Run(inputs)), "OutOfMemory");
  failing_size = SIZE_MAX;
  EXPECT_EQ(device.backend().GetResourceCounts(), counts);
  EXPECT_EQ(Outcome(session.Run(inputs)), "ok");
}

TEST(DeviceMemory, ASessionAllocatesForItsFirstRunAlone) {
  const Device device = Must(Device::Open(TestOptions()));
  {
    const Session session = Must(Session::Load(device, SpanSource(SubtractFile(1))));
    const auto bytes = [](int32_t value) {
      const auto view = std::as_bytes(std::span(&value, 1));
      return File(view.begin(), view.end());
    };
    for (int32_t i = 0; i < 3; ++i) {
      const std::vector<HostTensor> inputs = {{"", DType::kInt32, {1}, bytes(5 * i)},
                                              {"", DType::kInt32, {1}, bytes(i)}};
      EXPECT_EQ(Must(session.Run(inputs))[0].data, bytes(4 * i));
      EXPECT_EQ(device.backend().GetResourceCounts().buffers, 3u);
    }
  }
  EXPECT_EQ(device.backend().GetResourceCounts().buffers, 0u);
}

}  // namespace
}  // namespace tosavk::test
