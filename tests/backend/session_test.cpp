// The run loop: waiting for a turn, compiling a shape once, evicting, and converting tensors.
#include "tosavk/session.h"

#include <gmock/gmock.h>

#include <atomic>
#include <cstring>
#include <latch>
#include <thread>

#include "tests/backend/onnx_models.h"
#include "tests/backend/rig.h"

namespace tosavk::test {
namespace {

using testing::HasSubstr;
using Longs = std::vector<int64_t>;

constexpr Timeout kBrief{20'000'000};

Model NegateModel() { return Must(Model::Read(SpanSource(NegateOnnx()))); }

template <typename T>
HostTensor Row(DType dtype, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {"", dtype, {std::ssize(values)}, {bytes.begin(), bytes.end()}};
}

Result<Submission> Start(const Session& session, const Ints& values, Timeout timeout = {},
                         const KeepWaiting& keep_waiting = {}) {
  const HostTensor row = Row(DType::kInt32, values);
  const Input inputs[] = {{"", row.View()}};
  return session.Start(inputs, timeout, keep_waiting);
}

Ints ResultOf(const Submission& run) {
  Must(run.Finish());
  const std::vector<std::byte> bytes = Must(run.Results()).at(0).data;
  Ints values(bytes.size() / sizeof(int32_t));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

Ints RunOn(const Session& session, const Ints& values) { return ResultOf(Must(Start(session, values))); }

void InThreads(int count, const std::function<void(int)>& work) {
  std::latch ready(count);
  std::vector<std::jthread> threads;
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      ready.arrive_and_wait();
      work(i);
    });
  }
}

struct RunLoop : testing::Test {
  RunLoop() {
    options.program_limits.max_loop_iterations = UINT64_MAX;
    options.on_load_progress = [this](uint32_t done, uint32_t total) {
      if (done == total) ++loads;
      return !on_load || on_load();
    };
  }

  // Opened on first use, so that a test can change the options.
  const Device& device() {
    if (!opened) opened = Must(Device::Open(options));
    return *opened;
  }
  Session Load(const File& file) { return Must(Session::Load(device(), SpanSource(file))); }
  Session LoadNegate() { return Must(Session::Load(device(), NegateModel())); }
  ResourceCounts Counts() { return device().backend().GetResourceCounts(); }

  BackendOptions options = TestOptions();
  std::atomic<int> loads = 0;
  std::function<bool()> on_load;
  std::optional<Device> opened;
};

TEST_F(RunLoop, ThreadsPastTheLimitWaitTheirTurn) {
  options.object_limits.max_events_per_context = 3;
  const Session session = Load(CountdownFile());
  InThreads(40, [&](int n) { EXPECT_EQ(RunOn(session, {n}), Ints{n * (n + 1) / 2}); });
  EXPECT_EQ(Counts().events, 0u);
  EXPECT_LE(Counts().buffers, 4u);  // Two spare sets.
}

TEST_F(RunLoop, OneThreadMaySubmitPastTheLimitAndKeepsTheOrder) {
  options.object_limits.max_events_per_context = 3;
  const Session session = Load(TotalFile());
  std::vector<Submission> runs;
  while (runs.size() < 20) runs.push_back(Must(Start(session, {1})));
  for (int i = 19; i >= 0; --i) EXPECT_EQ(ResultOf(runs[i]), Ints{101 + i});
  runs.clear();
  for (int i = 0; i < 20; ++i) Must(Start(session, {1}));
  EXPECT_EQ(RunOn(session, {0}), Ints{140});
  EXPECT_LE(Counts().buffers, 4u);
}

TEST_F(RunLoop, ARunThatNeverEndsTakesOnlyItsOwnPlace) {
  options.object_limits.max_events_per_context = 2;
  const Submission endless = Must(Start(Load(CountdownFile()), {-1}));
  const Session session = Load(TotalFile());
  std::vector<Submission> runs;
  while (runs.size() < 5) runs.push_back(Must(Start(session, {1})));
  EXPECT_EQ(ResultOf(runs.back()), Ints{105});
  EXPECT_EQ(Outcome(endless.Results()), "Busy");
}

TEST_F(RunLoop, TheWaitForATurnEndsWithItsTimeoutOrItsCaller) {
  options.object_limits.max_events_per_context = 1;
  const Session session = Load(CountdownFile());
  const Submission endless = Must(Start(session, {-1}));
  InThreads(
      4, [&](int) { EXPECT_THAT(Start(session, {3}, kBrief).error().message, HasSubstr("0.02 seconds")); });
  InThreads(
      4, [&](int) { EXPECT_EQ(Outcome(Start(session, {3}, {}, [] { return false; })), "DeadlineExpired"); });
  EXPECT_EQ(Counts().buffers, 2u);
  Must(endless.Stop());
  EXPECT_EQ(RunOn(session, {3}), Ints{6});
  EXPECT_THAT(endless.Finish().error().message, HasSubstr("stopped"));
}

TEST_F(RunLoop, ACallerThatGivesUpLeavesTheModelFree) {
  const Session session = Load(CountdownFile());
  const HostTensor endless = Row(DType::kInt32, Ints{-1});
  const Input inputs[] = {{"", endless.View()}};
  EXPECT_EQ(Outcome(session.Execute(inputs, {}, [] { return false; })), "DeadlineExpired");
  EXPECT_EQ(Outcome(session.ResetVariables()), "ok");

  // Even if its run stands behind one that goes on.
  const Submission first = Must(session.Start(inputs));
  EXPECT_EQ(Outcome(session.Execute(inputs, {}, [] { return false; })), "DeadlineExpired");
  EXPECT_EQ(device().backend().GetUsage().pending_runs, 1u);
}

TEST_F(RunLoop, AFailedRunGivesNoResultsAndHarmsNoOther) {
  options.program_limits.max_loop_iterations = 5;
  const Session session = Load(CountdownFile());
  for (int i = 0; i < 3; ++i) {
    const Submission failed = Must(Start(session, {100}));
    EXPECT_EQ(Outcome(failed.Finish()), "ResourceLimit");
    EXPECT_EQ(Outcome(failed.Results()), "ResourceLimit");
    EXPECT_EQ(Outcome(failed.Outputs()), "ResourceLimit");
    EXPECT_EQ(RunOn(session, {3}), Ints{6});
  }
  EXPECT_EQ(Counts().events, 0u);
}

TEST_F(RunLoop, ThreadsThatMeetOneShapeCompileItOnce) {
  const Session session = LoadNegate();
  std::latch others_wait(5);
  on_load = [&] {
    others_wait.wait();
    return true;
  };
  InThreads(6, [&](int i) {
    bool has_waited = false;
    const auto note = [&] {
      if (!std::exchange(has_waited, true) && !others_wait.try_wait()) others_wait.count_down();
      return true;
    };
    EXPECT_EQ(ResultOf(Must(Start(session, {i, 7}, {}, note))), (Ints{-i, -7}));
  });
  EXPECT_EQ(loads, 1);
  EXPECT_EQ(Counts().programs, 1u);
}

TEST_F(RunLoop, AStoppedCompilationFailsOnlyItsOwnCaller) {
  const Session session = LoadNegate();
  std::atomic<bool> other_waits = false, is_first = true;
  on_load = [&] {
    other_waits.wait(false);
    return !is_first.exchange(false);
  };
  std::atomic<int> failures = 0;
  InThreads(2, [&](int) {
    const auto note = [&] {
      other_waits = true;
      other_waits.notify_all();
      return true;
    };
    if (!Start(session, {1}, {}, note)) ++failures;
  });
  EXPECT_EQ(failures, 1);
}

TEST_F(RunLoop, AFailureToCompileReachesAllAndIsNotKept) {
  options.object_limits.max_programs_per_context = 1;
  const Session session = LoadNegate();
  {
    const Session other = Load(TotalFile());
    InThreads(6, [&](int) { EXPECT_THAT(Start(session, {1}).error().message, HasSubstr("1 programs")); });
  }
  EXPECT_EQ(RunOn(session, {1}), Ints{-1});
}

TEST_F(RunLoop, OutOfProgramsTheClassUsedLongestAgoGoes) {
  options.object_limits.max_programs_per_context = 3;
  const Session a = LoadNegate(), b = LoadNegate();
  const auto compiles = [&](const Session& session, size_t size) {
    const int before = loads;
    EXPECT_EQ(RunOn(session, Ints(size, 4)), Ints(size, -4));
    return loads != before;
  };
  const Session pinned = Must(a.ForShapes(std::vector<Longs>{{9}}));
  EXPECT_TRUE(compiles(a, 1) && compiles(b, 1) && !compiles(a, 1));
  EXPECT_TRUE(compiles(a, 2));
  EXPECT_FALSE(compiles(a, 1) || compiles(a, 9));
  EXPECT_TRUE(compiles(b, 1));
  EXPECT_EQ(RunOn(Load(TotalFile()), {1}), Ints{101});
}

TEST_F(RunLoop, OutOfBuffersTheSparesOfAnyModelGo) {
  options.object_limits.max_buffers_per_context = 3;
  const Session a = Load(TotalFile()), b = LoadNegate();
  for (int i = 1; i <= 3; ++i) {
    EXPECT_EQ(RunOn(a, {1}), Ints{100 + i});
    EXPECT_EQ(RunOn(b, {i}), Ints{-i});
  }
  EXPECT_EQ(loads, 2);
  std::vector<Tensor> held;
  while (held.size() < 3) held.push_back(Must(Tensor::Allocate(device(), DType::kInt8, {1})));
  EXPECT_EQ(Outcome(Start(a, {1})), "ResourceLimit");
}

TEST_F(RunLoop, OutOfMemoryIdleShapesGo) {
  const uint64_t one_shape = [] {
    const Device probe = Must(Device::Open(TestOptions()));
    const Session session = Must(Session::Load(probe, NegateModel()));
    RunOn(session, {1});
    return probe.backend().GetUsage().peak_memory_bytes;
  }();
  options.budget.memory_bytes = one_shape * 5 / 2;
  const Session a = LoadNegate(), b = LoadNegate();
  for (size_t size = 1; size <= 12; ++size) {
    EXPECT_EQ(RunOn(size % 2 ? a : b, Ints(size, 4)), Ints(size, -4));
    EXPECT_LE(Counts().programs, 3u);
  }
  EXPECT_EQ(a.GetCompileCounts().fixed_shapes + b.GetCompileCounts().fixed_shapes, 0u);
}

TEST_F(RunLoop, OutputsThatStayOnTheDeviceOutliveLaterRuns) {
  const Session session = LoadNegate();
  const auto output_for = [&](int32_t value) {
    const Submission run = Must(Start(session, {value}));
    Must(run.Finish());
    return Must(run.Outputs()).at(0);
  };
  const Input first[] = {{"x", output_for(1)}}, second[] = {{"x", output_for(2)}};
  const uint64_t copied = device().backend().GetPathCounters().explicit_transfer_bytes;
  EXPECT_EQ(ResultOf(Must(session.Start(first))), Ints{1});
  EXPECT_EQ(ResultOf(Must(session.Start(second))), Ints{2});
  EXPECT_EQ(device().backend().GetPathCounters().explicit_transfer_bytes - copied, 2 * sizeof(int32_t));
}

TEST_F(RunLoop, AnOutputIsReusedOnlyOnceItIsDropped) {
  const Session session = Load(CountdownFile());
  const auto output_for = [&](int32_t value) {
    const Submission run = Must(Start(session, {value}));
    Must(run.Finish());
    return Must(run.Outputs()).at(0);
  };
  std::vector<Tensor> held;
  for (int32_t n = 1; n <= 5; ++n) held.push_back(output_for(n));
  for (int32_t n = 1; n <= 5; ++n) {
    int32_t sum = 0;
    Must(held[n - 1].Read(std::as_writable_bytes(std::span(&sum, 1))));
    EXPECT_EQ(sum, n * (n + 1) / 2);
  }
  held.clear();

  // Each is held while the next is made.
  std::vector<Buffer> buffers;
  for (int32_t n = 1; n <= 4; ++n) {
    held = {output_for(n)};
    buffers.push_back(held[0].buffer());
  }
  EXPECT_EQ(buffers[0], buffers[2]);
  EXPECT_EQ(buffers[1], buffers[3]);
}

TEST_F(RunLoop, ATensorOfAnotherWidthIsConvertedIfItsValuesFit) {
  const Session session = LoadNegate();
  const auto start = [&](DType dtype, const Longs& values) {
    const Tensor tensor = Must(Tensor::Allocate(device(), dtype, {std::ssize(values)}));
    Must(tensor.Write(std::as_bytes(std::span(values))));
    const Input inputs[] = {{"", tensor}};
    return session.Start(inputs);
  };
  EXPECT_EQ(ResultOf(Must(start(DType::kInt64, {-5, INT32_MAX}))), (Ints{5, -INT32_MAX}));
  EXPECT_THAT(start(DType::kInt64, {0, int64_t{1} << 31}).error().message,
              HasSubstr("element 1 is 2147483648"));
  EXPECT_THAT(start(DType::kFp64, {0, 0}).error().message, HasSubstr("must be int32[N], not fp64[2]"));
}

TEST_F(RunLoop, TuningChangesNoSessionsVariables) {
  const TemporaryFolder folder;
  options.cache_folder = folder.path;
  const Model model = Must(Model::Read(SpanSource(TotalFile())));
  const Session session = Must(Session::Load(device(), model));
  EXPECT_EQ(RunOn(session, {5}), Ints{105});
  Must(Tune(device(), model, {}, {.seconds = 0}));
  EXPECT_EQ(RunOn(Must(Session::LoadSharing(session, model)), {5}), Ints{110});
}

}  // namespace
}  // namespace tosavk::test
