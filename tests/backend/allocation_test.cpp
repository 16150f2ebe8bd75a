// Host memory: what must not allocate, and what happens when allocating fails.
#include <cstdlib>

#include "tests/backend/rig.h"
#include "tests/vulkan/support/shim.h"

namespace {

// Of this thread, outside the driver. Allocation number `failing` throws.
thread_local int64_t allocations = 0, failing = -1;

}  // namespace

void* operator new(size_t bytes) {
  if (!tosavk::test::Shim::InsideCall() && allocations++ == failing) throw std::bad_alloc();
  if (void* memory = std::malloc(bytes ? bytes : 1)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace tosavk::test {
namespace {

size_t ThreadCount() {
  return static_cast<size_t>(std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}));
}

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
    while (opened && rig->PollEvent(event) == kPending) sched_yield();
    EXPECT_EQ(allocations, before);
    EXPECT_TRUE(was_pending && rig->PollEvent(event) == kComplete);
    EXPECT_LE(ThreadCount(), threads);
  }
}

// Fails each allocation of the call in turn, until it gets through.
template <typename F>
auto Starve(const Rig& rig, const F& call) {
  const ResourceCounts counts = rig->GetResourceCounts();
  for (int64_t n = 0;; n += FullLane() || n < 64 ? 1 : 5) {
    failing = allocations + n;
    auto result = call();
    const bool starved = allocations > std::exchange(failing, -1);
    if (result || !starved) return Must(std::move(result));
    EXPECT_EQ(Outcome(result), "OutOfMemory");
    EXPECT_EQ(rig->GetResourceCounts(), counts);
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
      const Program program = Starve(rig, [&] { return rig->LoadProgram(rig.context, Artifact(source)); });
      const Buffer out = Starve(rig, [&] { return rig->AllocateBuffer(rig.context, {4}); }).buffer;
      const auto bindings = rig.Bind(program, {rig.Filled({4}), out});
      Starve(rig, [&] { return rig->CreateContext(); });
      Starve(rig, [&] { return rig->DescribeProgram(program); });
      EXPECT_EQ(rig.Finish(Starve(rig, [&] { return rig->Submit(rig.queue, program, bindings); })),
                kComplete);
      EXPECT_EQ(rig.Read(out, 1), Ints{expected});
    }
  }
  EXPECT_EQ(shim.LiveObjects(), 0u);
}

}  // namespace
}  // namespace tosavk::test
