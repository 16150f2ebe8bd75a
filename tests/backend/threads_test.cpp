// Many threads, long runs, and leaving the process.
#include <future>

#include "tests/backend/rig.h"

namespace tosavk::test {
namespace {

constexpr int kThreads = 8;

void InParallel(const std::function<void(int)>& work) {
  std::vector<std::future<void>> threads;
  for (int i = 0; i < kThreads; ++i) threads.push_back(std::async(std::launch::async, work, i));
  for (auto& thread : threads) thread.get();
}

// Each thread has a context, in which it loads, runs and unloads.
void Churn(const Rig& shared, int loads, int runs) {
  const std::vector<MemoryDomain> domains = Domains(shared->Description().capabilities);
  const File plain = TwoStageFile(), loop = CountdownFile();
  InParallel([&](int thread) {
    Rig rig = shared.Sibling();
    rig.domain = domains[static_cast<size_t>(thread) % domains.size()];
    const bool looping = thread == 0;
    const std::vector buffers = {rig.Allocate(32), rig.Allocate(32)};
    for (int load = 0; load < loads; ++load) {
      const Program program = rig.Load(looping ? loop : plain);
      const auto bindings = rig.Bind(program, buffers);
      for (int run = 0; run < runs; ++run) {
        const int32_t n = looping ? run % 3 : thread * 1000 + load + run;
        rig.Write(buffers[0], Ints(8, n));
        ASSERT_EQ(rig.Finish(Must(rig->Submit(rig.queue, program, bindings))), kComplete);
        ASSERT_EQ(rig.Read(buffers[1], 1)[0], looping ? n * (n + 1) / 2 : -7 * n);
      }
      Must(rig->UnloadProgram(program));
    }
    for (const Buffer buffer : buffers) Must(rig->FreeBuffer(buffer));
    Must(rig->DestroyQueue(rig.queue));
    Must(rig->DestroyContext(rig.context));
  });
}

TEST(Threads, SeparateContextsWorkSideBySide) {
  for (const char* without : {"", "all"}) Churn(Rig(TestOptions(without)), 2, 10);
}

TEST(Threads, OneProgramServesManyAndItsRunsDoNotMix) {
  const Rig rig(TestOptions("fusion"),
                {.edit_caps = [](compiler::DeviceCaps& caps) { caps.max_submit_work = 1; }});
  const Program program = rig.Load(TwoStageFile());
  InParallel([&](int thread) {
    for (int n = thread * 100; n < thread * 100 + 10; ++n)
      EXPECT_EQ(rig.Run(program, {Ints(8, n)}), Ints(8, -7 * n));
  });
}

TEST(Threads, ManyMayWaitForOneEventWhileItsProgramGoes) {
  const Rig rig;
  for (const File& file : {TotalFile(), CountdownFile()}) {
    const Program program = rig.Load(file);
    const Event event = Must(rig.Submit(program, {rig.Filled({40}), rig.Allocate(4)}));
    std::atomic<int> unloaded = 0;
    InParallel([&](int) {
      EXPECT_EQ(Must(rig->WaitEvent(event)), kComplete);
      unloaded += rig->UnloadProgram(program).has_value();
    });
    EXPECT_EQ(unloaded, 1);
  }
}

// 1,000 loads and 100,000 submissions in the full lane.
TEST(Soak, MemoryStaysFlat) {
  // The layer keeps records of its own, and would take most of the time.
  BackendOptions options = TestOptions();
  options.validation = false;
  const Rig rig(options);
  const Program idle = rig.Load(SubtractFile(1));
  const auto in_use = [&] {
    // Lavapipe frees a destroyed pipeline, some 3 MB, only after it has signalled a later run.
    for (int i = 0; i < 2; ++i) rig.Run(idle, {{0}, {0}});
    return HeapBytesInUse();
  };
  Churn(rig, FullLane() ? 10 : 1, 100);
  const int64_t warm = in_use();
  Churn(rig, FullLane() ? 125 : 1, 100);
  EXPECT_LT(in_use() - warm, 2 << 20);
  Must(rig->UnloadProgram(idle));
  EXPECT_EQ(rig->GetResourceCounts(), (ResourceCounts{.contexts = 1, .queues = 1}));
}

void ExitWithWorkPending(bool destroy_at_exit) {
  SetVariable("MESA_SHADER_CACHE_DISABLE", "true");  // So that lavapipe is still compiling at the end.
  BackendOptions options = TestOptions();
  options.validation = false;
  options.program_limits.max_loop_iterations = UINT64_MAX;
  Rig rig(options);
  const Program loop = rig.Load(CountdownFile()), plain = rig.Load(SubtractFile(1 << 18));
  const Buffer in = rig.Allocate(1 << 20);
  Must(rig->WaitEvent(Must(rig.Submit(loop, {rig.Filled({-1}), rig.Allocate(4)})), {20'000'000}));
  for (int i = 0; i < 8; ++i) Must(rig.Submit(plain, {in, in, rig.Allocate(1 << 20)}));
  if (destroy_at_exit) {
    static const std::shared_ptr<Backend> global = std::move(rig.backend);
  }
  std::exit(0);
}

TEST(ExitDeathTest, LiveHandlesAndPendingWorkDoNotCrashIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitWithWorkPending(false), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(ExitWithWorkPending(true), testing::ExitedWithCode(0), "");
}

TEST(Reopening, ADeviceCanBeOpenedAndClosedManyTimes) {
  for (int i = 0; i < (FullLane() ? 100 : 3); ++i) {
    const Rig rig;
    EXPECT_EQ(rig.Run(rig.Load(TotalFile()), {{i}}), Ints{100 + i});
  }
}

}  // namespace
}  // namespace tosavk::test
