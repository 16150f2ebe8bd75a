// What the contract asks beyond its conformance suite, and what the backend adds beside it.
#include <algorithm>

#include "base/result.h"
#include "tests/backend/rig.h"
#include "tests/vulkan/support/shim.h"

namespace tosavk::test {
namespace {

BackendOptions Gated(const char* without = "") {
  BackendOptions options = TestOptions(without);
  options.gate_submissions = true;
  return options;
}

// With addresses, and with descriptors on the least device.
using BothForms = testing::TestWithParam<const char*>;
INSTANTIATE_TEST_SUITE_P(Contract, BothForms, testing::Values("", "all"));

TEST(Identity, IsTheDevicesOwn) {
  Shim shim;
  REPLACE(shim, vkGetPhysicalDeviceProperties2, [](auto real, auto device, auto* all) {
    real(device, all);
    all->properties.vendorID = 0x1234, all->properties.deviceID = 0x5678;
    all->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    for (auto* p = static_cast<VkBaseOutStructure*>(all->pNext); p; p = p->pNext) {
      if (p->sType != VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES) continue;
      std::ranges::fill(reinterpret_cast<VkPhysicalDeviceIDProperties*>(p)->deviceUUID, 9);
    }
  });
  BackendOptions options = TestOptions();
  options.device = std::to_string(Rig()->Description().index);
  DeviceIdentity expected{{}, AcceleratorClass::kGpu, 0x1234, 0x5678};
  expected.uuid.fill(9);
  EXPECT_EQ(Must(Rig(options, shim.seams())->GetDeviceInfo()).identity, expected);
  for (const DeviceDescription& device : Must(ListDevices())) {
    EXPECT_EQ(device.identity.device_class == AcceleratorClass::kOther, device.type == "software");
  }
}

TEST_P(BothForms, TheCallersAllocationIsBoundAtAnyOffsetAndNothingIsStaged) {
  Shim shim;
  // As coarse as Vulkan allows, so that a descriptor cannot start where the binding does.
  REPLACE(shim, vkGetPhysicalDeviceProperties2, [](auto real, auto device, auto* all) {
    real(device, all);
    all->properties.limits.minStorageBufferOffsetAlignment = 256;
  });
  Rig rig(TestOptions(GetParam()), shim.seams());
  const Program program = rig.Load(SubtractFile(3));
  for (const MemoryDomain domain : Domains(rig->Description().capabilities)) {
    rig.domain = domain;
    const Buffer in = rig.Filled(Sequence(200, 0, 1)), out = rig.Filled(Ints(71, -7));
    // In any order, with one buffer in both inputs, and an output that ends with its buffer.
    const BindingRef bindings[] = {
        {2, out, {272, 12}, AccessMode::kWrite}, {0, in, {528, 12}}, {1, in, {16, 12}}};
    auto before = shim.Calls();
    EXPECT_EQ(rig.Finish(Must(rig->Submit(rig.queue, program, bindings))), kComplete);
    for (const char* call : {"vkCmdCopyBuffer", "vkCreateBuffer", "vkAllocateMemory"}) {
      EXPECT_EQ(shim.Count(call), before[call]) << call;
    }
    Ints expected(71, -7);
    std::fill_n(expected.begin() + 68, 3, 132 - 4);
    EXPECT_EQ(rig.Read(out, 71), expected);
  }
}

TEST_P(BothForms, NoByteBesideAnOutputChanges) {
  const Rig rig(TestOptions(GetParam()));
  for (const auto& [type, count] : {std::pair{DType::kInt8, 5}, {DType::kInt16, 3}, {DType::kInt8, 18}}) {
    tosa::Builder b;
    const Program program = rig.Load(FileOf(b.Finish({b(tosa::Op::kBitwiseNot, {b.Input(type, {count})})})));
    const Buffer in = rig.Filled(Ints(8, 0x0f0f0f0f)), out = rig.Filled(Ints(16, 0x5a5a5a5a));
    auto bindings = rig.Bind(program, {in, out});
    bindings[1].range.offset = 16;
    rig.Finish(Must(rig->Submit(rig.queue, program, bindings)));
    Ints expected(16, 0x5a5a5a5a);
    std::ranges::fill(std::as_writable_bytes(std::span(expected)).subspan(16, bindings[1].range.bytes),
                      std::byte{0xf0});
    EXPECT_EQ(rig.Read(out, 16), expected) << Name(type) << count;
  }
}

TEST(Bindings, EachFaultHasItsError) {
  const Rig rig, other = rig.Sibling();
  const Program program = rig.Load(SubtractFile(4));
  const Buffer in = rig.Allocate(64), out = rig.Allocate(64), foreign = other.Allocate(64);
  const Buffer only_input = rig.Allocate(64, kProgramInput), only_output = rig.Allocate(64, kProgramOutput);
  const Buffer freed = rig.Allocate(64);
  Must(rig->FreeBuffer(freed));

  using List = std::vector<BindingRef>;
  const std::pair<std::function<void(List&)>, const char*> cases[] = {
      {[](List& l) { l[0].range.offset = 1; }, "Incompatible"},
      {[](List& l) { l[0].range.offset = 2; }, "Incompatible"},
      {[](List& l) { l[2].range.offset = 4; }, "Incompatible"},
      {[](List& l) { l[2].range.offset = 12; }, "Incompatible"},
      {[](List& l) { l[0].range.bytes = 12; }, "Incompatible"},
      {[](List& l) { l[2].range.bytes = 32; }, "Incompatible"},
      {[](List& l) { l[0].range.bytes = 0; }, "InvalidArgument"},
      {[](List& l) { l[0].range.offset = 64; }, "OutOfBounds"},
      {[](List& l) { l[0].range.offset = UINT64_MAX - 15; }, "OutOfBounds"},
      {[](List& l) { l.erase(l.begin() + 1); }, "Incompatible"},
      {[](List& l) { l[1].slot = 3; }, "Incompatible"},
      {[](List& l) { l[1].slot = 0; }, "InvalidArgument"},
      {[](List& l) { l.resize(4097, l[0]); }, "ResourceLimit"},
      {[](List& l) { l[2].access = AccessMode::kReadWrite; }, "Incompatible"},
      {[](List& l) { l[0].access = AccessMode::kWrite; }, "Incompatible"},
      {[](List& l) { l[0].access = AccessMode{9}; }, "InvalidArgument"},
      {[&](List& l) { l[2].buffer = in; }, "Incompatible"},
      {[&](List& l) { l[2].buffer = in, l[2].range.offset = 32; }, "Incompatible"},
      {[&](List& l) { l[1].buffer = foreign; }, "InvalidArgument"},
      {[&](List& l) { l[1].buffer = freed; }, "InvalidArgument"},
      {[&](List& l) { l[1].buffer = Buffer{static_cast<uint64_t>(program)}; }, "InvalidArgument"},
      {[&](List& l) { l[0].buffer = only_output; }, "PermissionDenied"},
      {[&](List& l) { l[2].buffer = only_input; }, "PermissionDenied"},
  };
  for (const auto& c : cases) {
    List bindings = rig.Bind(program, {in, in, out});
    c.first(bindings);
    EXPECT_EQ(Outcome(rig->Submit(rig.queue, program, bindings)), c.second) << "case " << &c - cases;
  }
  EXPECT_EQ(Outcome(other.Submit(program, {in, in, out})), "InvalidArgument");
  EXPECT_EQ(rig->GetResourceCounts().events, 0u);
  EXPECT_EQ(rig.Finish(Must(rig.Submit(program, {only_input, in, only_output}))), kComplete);
}

TEST(Buffers, EachBadRequestHasItsError) {
  const Rig rig;
  const uint64_t most = Must(rig->GetDeviceInfo()).limits.max_buffer_bytes;
  for (const auto& [desc, code] : {std::pair<BufferDesc, const char*>{{.bytes = 0}, "InvalidArgument"},
                                   {{.bytes = 4, .alignment = 0}, "InvalidArgument"},
                                   {{.bytes = 4, .alignment = 24}, "InvalidArgument"},
                                   {{.bytes = 4, .alignment = uint64_t{1} << 40}, "ResourceLimit"},
                                   {{.bytes = 4, .domain = MemoryDomain{4}}, "InvalidArgument"},
                                   {{.bytes = 4, .usage = 0}, "InvalidArgument"},
                                   {{.bytes = 4, .usage = 0x21}, "InvalidArgument"},
                                   {{.bytes = most + 1}, "ResourceLimit"},
                                   {{.bytes = UINT64_MAX}, "ResourceLimit"}}) {
    EXPECT_EQ(Outcome(rig->AllocateBuffer(rig.context, desc)), code);
  }
  const Buffer buffer = rig.Allocate(5);
  const File two(2);
  EXPECT_EQ(Outcome(rig->WriteBuffer(buffer, 0, SpanSource({}))), "InvalidArgument");
  EXPECT_EQ(Outcome(rig->WriteBuffer(buffer, 4, SpanSource(two))), "OutOfBounds");
  EXPECT_EQ(Outcome(rig->WriteBuffer(buffer, UINT64_MAX, SpanSource(two))), "OutOfBounds");
  EXPECT_EQ(Outcome(Rig()->FreeBuffer(buffer)), "InvalidArgument");
}

struct ScriptedSource : ByteSource {
  uint64_t Size() const override { return size(); }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override { return read(offset, out); }
  std::function<uint64_t()> size;
  std::function<Result<>(uint64_t, std::span<std::byte>)> read;
};

TEST(Buffers, ASourceThatFailsThrowsOrGrowsDoesNoHarm) {
  Rig rig;
  for (const MemoryDomain domain : Domains(rig->Description().capabilities)) {
    rig.domain = domain;
    const Buffer buffer = rig.Allocate(8);
    ScriptedSource source;
    source.size = [] { return 8; };
    source.read = [](auto, auto) -> Result<> { return Fail(ErrorCode::kBusy, "the source's own"); };
    EXPECT_EQ(rig->WriteBuffer(buffer, 0, source).error().message, "the source's own");
    source.read = [](auto, auto) -> Result<> { throw 1; };
    EXPECT_EQ(Outcome(rig->WriteBuffer(buffer, 0, source)), "External");

    source.size = [size = uint64_t{8}]() mutable { return std::exchange(size, 1 << 20); };
    source.read = [&](auto, std::span<std::byte> out) -> Result<> {
      EXPECT_EQ(out.size(), 8u);
      EXPECT_EQ(Outcome(rig->FreeBuffer(buffer)), "Busy");
      std::ranges::fill(out.first(8), std::byte{1});
      return {};
    };
    Must(rig->WriteBuffer(buffer, 0, source));
    EXPECT_EQ(rig.Read(buffer, 2), Ints(2, 0x01010101));
    Must(rig->FreeBuffer(buffer));
  }
}

TEST(Buffers, ASourceMayFailWhileItsEarlierBytesAreOnTheirWay) {
  const Rig rig;
  constexpr uint64_t kBytes = 9 << 20;
  const Buffer buffer = Must(rig->AllocateBuffer(rig.context, {.bytes = kBytes})).buffer;
  ScriptedSource source;
  source.size = [] { return kBytes; };
  source.read = [](uint64_t offset, std::span<std::byte> out) -> Result<> {
    if (offset + out.size() == kBytes) return Fail(ErrorCode::kBusy, "the source's own");
    return {};
  };
  EXPECT_EQ(Outcome(rig->WriteBuffer(buffer, 0, source)), "Busy");
  Must(rig->FreeBuffer(buffer));  // Validation would report a copy that still used it.
}

TEST(Programs, TheArtifactIsReadExactlyOnce) {
  const Rig rig;
  File file = SubtractFile(2);
  ScriptedSource source;
  source.size = [&] { return file.size(); };
  source.read = [&](uint64_t offset, std::span<std::byte> out) {
    const Result<> read = SpanSource(file).ReadAt(offset, out);
    std::ranges::fill(std::span(file).subspan(offset, out.size()), std::byte{0xff});
    return read;
  };
  EXPECT_EQ(rig.Run(Must(rig->LoadProgram(rig.context, Artifact(source))), {{5, 6}, {1, 8}}), (Ints{4, -2}));
}

TEST(Programs, EachBadArtifactHasItsError) {
  const Rig rig;
  const File file = CountdownFile();
  const SpanSource whole{file}, cut{std::span(file).first(file.size() / 2)}, empty{{}};
  const auto load = [&](const ArtifactRef& artifact) {
    return Outcome(rig->LoadProgram(rig.context, artifact));
  };
  EXPECT_EQ(load({.format = 0x07230203, .target = Artifact(whole).target, .payload = whole}), "Unsupported");
  EXPECT_EQ(load({.payload = whole}), "Incompatible");
  EXPECT_EQ(load({.target = Must(ParseTarget("TOSA-1.0+INT")), .payload = whole}), "InvalidArgument");
  EXPECT_EQ(load(Artifact(cut)), "InvalidArgument");
  EXPECT_EQ(load(Artifact(empty)), "InvalidArgument");
  EXPECT_EQ(rig->GetResourceCounts().programs, 0u);
}

TEST(Programs, ResidentBytesIsABound) {
  Shim shim;
  uint64_t allocated = 0;
  REPLACE(shim, vkCreateBuffer, [&](auto real, auto device, auto* info, auto... rest) {
    allocated += info->size;
    return real(device, info, rest...);
  });
  const Rig rig(TestOptions(), shim.seams());
  tosa::Builder b;
  const tosa::ValueId weights = b.Random(DType::kInt32, {1 << 18}, 0, 9);
  const File file = FileOf(b.Finish({b(tosa::Op::kAdd, {b.Input(DType::kInt32, {1 << 18}), weights})}));
  const uint64_t needed = Must(rig->DescribeProgram(rig.Load(file))).resident_bytes;
  EXPECT_GT(needed, 1u << 20);
  EXPECT_LT(needed, 2u << 20);

  allocated = 0;
  EXPECT_EQ(Outcome(rig->LoadProgram(rig.context, Artifact(SpanSource(file), needed - 1))), "ResourceLimit");
  EXPECT_EQ(allocated, 0u);
  EXPECT_EQ(Outcome(rig->LoadProgram(rig.context, Artifact(SpanSource(file), needed))), "ok");
  EXPECT_LE(allocated, needed);
}

TEST(Objects, ACountedLoopIsChargedForAllThatIsRecorded) {
  using Values = tosa::Builder::Values;
  const Rig rig;
  tosa::Builder b;
  const auto number = [&](double n) { return b.Constant(DType::kInt32, {1}, {n}); };
  const auto holds = [&](const Values& v) { return Values{b(tosa::Op::kGreater, {number(2000), v[0]})}; };
  const auto step = [&](const Values& v) {
    return Values{b(tosa::Op::kAdd, {v[0], number(1)}), b(tosa::Op::kAdd, {v[1], v[0]})};
  };
  const File file = FileOf(b.Finish({b.While({number(0), b.Input(DType::kInt32, {1})}, holds, step)[1]}));
  const ProgramInfo info = Must(rig->DescribeProgram(rig.Load(file)));
  EXPECT_GE(info.plan.recorded_dispatches, 2000u);
  EXPECT_GT(info.resident_bytes, 64u * 2000 * 200);

  // With less room its body is recorded once.
  const Program small =
      Must(rig->LoadProgram(rig.context, Artifact(SpanSource(file), info.resident_bytes / 2)));
  EXPECT_LT(Must(rig->DescribeProgram(small)).plan.recorded_dispatches, 20u);
  EXPECT_EQ(rig.Run(small, {{5}}), Ints{5 + 1999 * 1000});
}

TEST(Objects, AHostCanLowerEachLimit) {
  BackendOptions options = TestOptions();
  options.object_limits = {1, 2, 1, 1, 1, 2, 64};
  const Rig rig(options);
  const auto load = [&](const File& file) {
    return rig->LoadProgram(rig.context, Artifact(SpanSource(file)));
  };
  EXPECT_EQ(Outcome(load(SubtractFile(1))), "ResourceLimit");  // Three slots.
  EXPECT_EQ(Outcome(rig->AllocateBuffer(rig.context, {65})), "ResourceLimit");
  const Program program = Must(load(TotalFile()));
  const std::vector buffers = {rig.Allocate(4), rig.Allocate(4)};
  Must(rig->WaitEvent(Must(rig.Submit(program, buffers))));
  EXPECT_EQ(Outcome(rig->CreateContext()), "ResourceLimit");
  EXPECT_EQ(Outcome(rig->AllocateBuffer(rig.context, {4})), "ResourceLimit");
  EXPECT_EQ(Outcome(load(TotalFile())), "ResourceLimit");
  EXPECT_EQ(Outcome(rig->CreateQueue(rig.context)), "ResourceLimit");
  EXPECT_EQ(Outcome(rig.Submit(program, buffers)), "ResourceLimit");
  options.object_limits.max_contexts = 0;
  EXPECT_EQ(Outcome(OpenBackend(options)), "InvalidArgument");
}

TEST(Events, APendingOneHoldsAllThatItUses) {
  const Rig rig(Gated());
  const Program program = rig.Load(SubtractFile(1));
  const Buffer in = rig.Filled({1}), out = rig.Allocate(4), spare = rig.Allocate(4);
  const Event event = Must(rig.Submit(program, {in, in, out}));
  File four(4);
  SpanSink sink(four);
  const std::string_view outcomes[] = {Outcome(rig->FreeBuffer(in)),
                                       Outcome(rig->FreeBuffer(out)),
                                       Outcome(rig->UnloadProgram(program)),
                                       Outcome(rig->DestroyQueue(rig.queue)),
                                       Outcome(rig->DestroyContext(rig.context)),
                                       Outcome(rig->WriteBuffer(in, 0, SpanSource(four))),
                                       Outcome(rig->ReadBuffer(out, 0, sink)),
                                       Outcome(rig->ResetVariables(program)),
                                       Outcome(rig.Submit(program, {in, in, out})),
                                       Outcome(rig.Submit(program, {out, out, spare})),
                                       Outcome(rig.Submit(program, {spare, spare, in}))};
  for (const std::string_view outcome : outcomes) EXPECT_EQ(outcome, "Busy");
  EXPECT_EQ(rig.Finish(Must(rig.Submit(program, {in, in, spare}))), kComplete);

  // Once terminal it holds nothing, and outlives what it used.
  EXPECT_EQ(Must(rig->WaitEvent(event)), kComplete);
  Must(rig->FreeBuffer(out));
  Must(rig->UnloadProgram(program));
  EXPECT_EQ(rig.Finish(event), kComplete);
  EXPECT_EQ(Outcome(rig->PollEvent(event)), "InvalidArgument");
}

TEST_P(BothForms, ManyRunsAreInFlightAndTakeEffectInOrder) {
  const Rig rig(Gated(GetParam()));
  const Program program = rig.Load(TotalFile());
  const Queue second = Must(rig->CreateQueue(rig.context));
  const uint32_t bound = Must(rig->GetDeviceInfo()).limits.max_events_per_context;
  std::vector<std::pair<Event, Buffer>> runs;
  for (int32_t i = 0; runs.size() < bound; ++i) {
    const Buffer out = rig.Allocate(4);
    runs.emplace_back(
        Must(rig->Submit(i % 2 ? second : rig.queue, program, rig.Bind(program, {rig.Filled({i}), out}))),
        out);
  }
  EXPECT_EQ(Outcome(rig.Submit(program, {rig.Allocate(4), rig.Allocate(4)})), "ResourceLimit");
  for (int32_t i = 0; const auto& [event, out] : runs) {
    EXPECT_EQ(Must(rig->PollEvent(event)), kPending);
    EXPECT_EQ(rig.Finish(event), kComplete);
    EXPECT_EQ(rig.Read(out, 1), Ints{100 + i * (i + 1) / 2});
    ++i;
  }
  Must(rig->ResetVariables(program));
  EXPECT_EQ(rig.Run(program, {{1}}), Ints{101});
}

TEST_P(BothForms, SubmittingAgainRecordsNothing) {
  Shim shim;
  const Rig rig(TestOptions(GetParam()), shim.seams());
  const Program program = rig.Load(TwoStageFile());
  const Buffer in[] = {rig.Filled(Ints(8, 1)), rig.Filled(Ints(8, 2))}, out = rig.Allocate(32);
  for (const Buffer buffer : in) rig.Finish(Must(rig.Submit(program, {buffer, out})));
  auto before = shim.Calls();
  for (int i = 0; i < 6; ++i) {
    rig.Finish(Must(rig.Submit(program, {in[i % 2], out})));
    EXPECT_EQ(rig.Read(out, 8), Ints(8, i % 2 ? -14 : -7));
  }
  EXPECT_EQ(shim.Count("vkBeginCommandBuffer"), before["vkBeginCommandBuffer"]);
  EXPECT_EQ(shim.Count("vkQueueSubmit"), before["vkQueueSubmit"] + 6);
}

TEST_P(BothForms, AnEndlessLoopStopsAtItsDeadlineOrItsLimit) {
  BackendOptions options = TestOptions(GetParam());
  for (const uint64_t limit : {uint64_t{200}, UINT64_MAX}) {
    options.program_limits.max_loop_iterations = limit;
    const Rig rig(options);
    const Program program = rig.Load(CountdownFile());
    const Buffer out = rig.Allocate(4);
    const Timeout timeout{limit == 200 ? UINT64_MAX : 20'000'000};
    const Event endless = Must(rig.Submit(program, {rig.Filled({-1}), rig.Allocate(4)}, timeout));
    const Event next = Must(rig.Submit(program, {rig.Filled({200}), out}));
    Must(rig->WaitEvent(endless));
    EXPECT_EQ(Outcome(rig->EventError(endless)), limit == 200 ? "ResourceLimit" : "DeadlineExpired");
    EXPECT_EQ(rig.Finish(next), kComplete);
    EXPECT_EQ(rig.Read(out, 1), Ints{20100});
    EXPECT_EQ(rig.Run(program, {{0}}), Ints{0});
  }
}

TEST(Teardown, EndsGatedAndEndlessRunsAndReleasesAll) {
  Shim shim;
  BackendOptions options = Gated();
  options.program_limits.max_loop_iterations = UINT64_MAX;
  {
    const Rig rig(options, shim.seams());
    const Program loop = rig.Load(CountdownFile()), plain = rig.Load(TotalFile());
    const Buffer in = rig.Filled({-1});
    Must(rig->OpenGate(Must(rig.Submit(loop, {in, rig.Allocate(4)}))));
    for (const Program program : {loop, plain}) Must(rig.Submit(program, {in, rig.Allocate(4)}));
  }
  EXPECT_EQ(shim.LiveObjects(), 0u);
}

TEST_P(BothForms, AProfileTimesEveryDispatchOfARealRun) {
  const Rig rig(TestOptions(GetParam()));
  const Program program = rig.Load(CountdownFile());
  const Buffer out = rig.Allocate(4);
  const auto timings = Must(rig->Profile(rig.queue, program, rig.Bind(program, {rig.Filled({4}), out})));
  EXPECT_EQ(rig.Read(out, 1), Ints{10});
  std::vector<int> seen(Must(rig->DescribeProgram(program)).plan.dispatches.size());
  for (const DispatchTiming& timing : timings) ++seen.at(timing.dispatch);
  EXPECT_GE(std::ranges::min(seen), 1);
  EXPECT_GE(std::ranges::max(seen), 4);
  EXPECT_TRUE(std::ranges::is_sorted(timings, {}, &DispatchTiming::start_ns));
  EXPECT_GT(timings.back().start_ns, 0u);
}

TEST(Plans, ASummaryFollowsTheData) {
  const Rig rig(TestOptions("fusion"));
  const PlanSummary plan = Must(rig->PlanProgram(Artifact(SpanSource(TwoStageFile())), PlanDetail::kText));
  ASSERT_GE(plan.dispatches.size(), 3u);
  using Numbers = std::vector<uint32_t>;
  for (uint32_t i = 1; i < plan.dispatches.size(); ++i)
    EXPECT_EQ(plan.dispatches[i].reads_from, Numbers{i - 1});
  EXPECT_EQ(plan.dispatches.front().slots, Numbers{0});
  EXPECT_EQ(plan.dispatches.back().slots.back(), 1u);
  EXPECT_TRUE(plan.kernels[0].source.contains("void main") && !plan.ir.empty());
}

TEST(Targets, AreReadAndWrittenAsText) {
  const TargetWords words = {0x544f5341, 1, 1, 0, 0, 3, 1, 0x84};
  EXPECT_EQ(Must(ParseTarget("tosa-1.0+8K+fp+controlflow+BF16+int")), words);
  EXPECT_EQ(Must(FormatTarget(words)), "TOSA-1.0+INT+FP+bf16+controlflow+8k");
  for (const char* bad :
       {"", "TOSA-1.0", "TOSA-1.1+FP", "TOSA-1.0+FP+", "TOSA-1.0+FP+fp64", "TOSA-1.0+INT+bf16"}) {
    EXPECT_EQ(Outcome(ParseTarget(bad)), "InvalidArgument") << bad;
  }
}

}  // namespace
}  // namespace tosavk::test
