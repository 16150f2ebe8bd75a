// The 15 cases of virtio-accel's conformance suite, each on a fresh backend from a factory.
#include <algorithm>
#include <cstdlib>

#include "base/result.h"
#include "tests/backend/rig.h"

namespace tosavk::test {
namespace {

// Two pieces, with no contiguous view.
class Segments : public ByteSource, public ByteSink {
 public:
  explicit Segments(const File& bytes)
      : head_(bytes.begin(), bytes.begin() + 7), tail_(bytes.begin() + 7, bytes.end()) {}
  bool operator==(const Segments& other) const { return head_ == other.head_ && tail_ == other.tail_; }

  uint64_t Size() const override { return head_.size() + tail_.size(); }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override {
    for (std::byte& byte : out) byte = At(*this, offset++);
    return {};
  }
  Result<> WriteAt(uint64_t offset, std::span<const std::byte> data) override {
    for (const std::byte byte : data) At(*this, offset++) = byte;
    return {};
  }

 private:
  template <typename Self>
  static auto At(Self& self, uint64_t i) -> decltype(self.head_[0]) {
    return i < self.head_.size() ? self.head_[i] : self.tail_.at(i - self.head_.size());
  }

  File head_, tail_;
};

struct Unreadable : ByteSource {
  explicit Unreadable(uint64_t size) : size_(size) {}
  uint64_t Size() const override { return size_; }
  Result<> ReadAt(uint64_t, std::span<std::byte>) const override {
    return Fail(ErrorCode::kDeviceLost, "read");
  }
  uint64_t size_;
};

struct Subject {
  std::string name;
  std::function<Result<std::unique_ptr<Backend>>()> factory;
  MemoryDomain domain;
  bool gated;
};

void PrintTo(const Subject& subject, std::ostream* out) { *out << subject.name; }

// Each domain of each device, gated. Then one domain again with no gate, and one on the least device.
std::vector<Subject> Subjects() {
  BackendOptions options = TestOptions();
  std::vector<DeviceDescription> devices = ListDevices().value_or(std::vector<DeviceDescription>());
  if (std::getenv("TOSAVK_DEVICE")) {
    const auto chosen = OpenBackend(options);
    std::erase_if(devices, [&](const auto& device) {
      return !chosen || device.index != (*chosen)->Description().index;
    });
  }
  std::vector<Subject> subjects;
  for (const DeviceDescription& device : devices) {
    const auto add = [&](MemoryDomain domain, bool gated, const char* without) {
      options.device = std::to_string(device.index);
      options.gate_submissions = gated;
      options.without = without;
      subjects.push_back({Format("Device{}Domain{}{}{}", device.index, static_cast<int>(domain),
                                 gated ? "" : "Ungated", *without ? "Least" : ""),
                          [options] { return OpenBackend(options); }, domain, gated});
    };
    for (const MemoryDomain domain : Domains(device.capabilities)) add(domain, true, "");
    add(MemoryDomain::kDevice, false, "");
    add(MemoryDomain::kDevice, true, "all");
  }
  // With no device, every case fails with the reason.
  if (subjects.empty()) subjects.push_back({"None", [options] { return OpenBackend(options); }});
  return subjects;
}

class Conformance : public testing::TestWithParam<Subject> {
 protected:
  static constexpr size_t kCount = 5;
  static constexpr uint64_t kBytes = kCount * 4;

  void SetUp() override {
    auto backend = Must(GetParam().factory());
    EXPECT_EQ(backend->GetResourceCounts(), ResourceCounts());
    info_ = Must(backend->GetDeviceInfo());
    rig_ = std::make_unique<Rig>(std::move(backend));
    rig_->domain = GetParam().domain;
  }

  void TearDown() override {
    if (!rig_) return;
    for (const Buffer buffer : buffers_) Must(api().FreeBuffer(buffer));
    if (program_ != Program{}) Must(api().UnloadProgram(program_));
    Must(api().DestroyQueue(rig_->queue));
    Must(api().DestroyContext(rig_->context));
    EXPECT_EQ(api().GetResourceCounts(), ResourceCounts());
  }

  Backend& api() { return *rig_->backend; }

  void Prepare(const Rig& owner_of_buffers) {
    program_ = rig_->Load(SubtractFile(kCount));
    for (const Ints& values : {a_, b_, Ints(kCount, 77)}) buffers_.push_back(owner_of_buffers.Filled(values));
    bindings_ = rig_->Bind(program_, buffers_);
  }

  SubmitResult Submit(std::span<const BindingRef> bindings, Timeout timeout = {}) {
    return api().Submit(rig_->queue, program_, bindings, timeout);
  }

  void ExpectRejected(std::span<const BindingRef> bindings, std::string_view code) {
    const SubmitResult result = Submit(bindings);
    ASSERT_EQ(Outcome(result), code);
    EXPECT_EQ(result.error().kind, FailureKind::kRejected);
  }

  // The suite's hook.
  void CompleteEvent(Event event) {
    Must(api().OpenGate(event));
    Must(api().WaitEvent(event));
  }

  void Finish(Event event) {
    CompleteEvent(event);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Must(api().PollEvent(event)), kComplete);
    EXPECT_EQ(rig_->Read(buffers_[0], kCount), a_);
    EXPECT_EQ(rig_->Read(buffers_[1], kCount), b_);
    EXPECT_EQ(rig_->Read(buffers_[2], kCount), (Ints{9, 18, 27, 36, 45}));
    Must(api().DestroyEvent(event));
  }

  void CheckDomain(MemoryDomain domain, Capabilities capability, BufferProperties properties) {
    const BufferDesc desc{kBytes, 256, domain, kTransferSource | kTransferDestination};
    const Result<Allocation> made = api().AllocateBuffer(rig_->context, desc);
    ASSERT_EQ(Outcome(made), info_.capabilities & capability ? "ok" : "Unsupported");
    if (!made) return;
    EXPECT_EQ(made->info.desc, desc);
    EXPECT_GE(made->info.allocation_bytes, kBytes);
    EXPECT_EQ(made->info.alignment % 256, 0u);
    EXPECT_EQ(made->info.properties & properties, properties);
    buffers_.push_back(made->buffer);
  }

  const Ints a_ = {10, 20, 30, 40, 50}, b_ = {1, 2, 3, 4, 5};
  std::unique_ptr<Rig> rig_;
  DeviceInfo info_;
  Program program_{};
  std::vector<Buffer> buffers_;
  std::vector<BindingRef> bindings_;
};

INSTANTIATE_TEST_SUITE_P(All, Conformance, testing::ValuesIn(Subjects()), testing::PrintToStringParamName());

TEST_P(Conformance, MetadataStableValid) {
  EXPECT_EQ(Must(api().GetDeviceInfo()), info_);
  constexpr Capabilities kDomains = kHostVisibleMemory | kDeviceLocalMemory | kSharedMemory;
  EXPECT_TRUE(info_.capabilities & kDomains);
  EXPECT_FALSE(info_.capabilities & ~(kDomains | kEventCancellation));
  const DeviceLimits& l = info_.limits;
  EXPECT_TRUE(l.max_contexts && l.max_buffers_per_context && l.max_programs_per_context &&
              l.max_queues_per_context && l.max_events_per_context && l.max_bindings_per_submission &&
              l.max_buffer_bytes && l.max_artifact_bytes);
}

TEST_P(Conformance, IntentReservedFlags) {
  EXPECT_EQ(Outcome(api().CreateContext(kContextSecure)), "Unsupported");
  EXPECT_EQ(Outcome(api().CreateQueue(rig_->context, kQueueInOrder)), "Unsupported");
}

TEST_P(Conformance, MemoryHost) { CheckDomain(MemoryDomain::kHost, kHostVisibleMemory, kHostVisible); }
TEST_P(Conformance, MemoryDevice) { CheckDomain(MemoryDomain::kDevice, kDeviceLocalMemory, kDeviceLocal); }
TEST_P(Conformance, MemoryShared) {
  CheckDomain(MemoryDomain::kShared, kSharedMemory, kHostVisible | kDirectBinding);
}

TEST_P(Conformance, BufferSegmentedTransferBounds) {
  const File bytes = SubtractFile(1);
  buffers_ = {rig_->Allocate(bytes.size())};
  const Segments source(bytes);
  Segments sink{File(bytes.size())};
  Must(api().WriteBuffer(buffers_[0], 0, source));
  Must(api().ReadBuffer(buffers_[0], 0, sink));
  EXPECT_TRUE(sink == source);

  File one(1);
  SpanSink one_sink(one);
  EXPECT_EQ(Outcome(api().WriteBuffer(buffers_[0], bytes.size(), SpanSource(one))), "OutOfBounds");
  EXPECT_EQ(Outcome(api().ReadBuffer(buffers_[0], bytes.size(), one_sink)), "OutOfBounds");
}

TEST_P(Conformance, BufferTransferPermissions) {
  buffers_ = {rig_->Allocate(1, kTransferSource), rig_->Allocate(1, kTransferDestination)};
  File one(1);
  SpanSink sink(one);
  EXPECT_EQ(Outcome(api().WriteBuffer(buffers_[0], 0, SpanSource(one))), "PermissionDenied");
  EXPECT_EQ(Outcome(api().ReadBuffer(buffers_[1], 0, sink)), "PermissionDenied");
}

TEST_P(Conformance, ProgramSegmentedArtifactBounds) {
  program_ = Must(api().LoadProgram(rig_->context, Artifact(Segments(SubtractFile(kCount)))));
  const Unreadable huge(info_.limits.max_artifact_bytes + 1);
  EXPECT_EQ(Outcome(api().LoadProgram(rig_->context, Artifact(huge))), "ResourceLimit");
}

TEST_P(Conformance, SubmissionBindingValidation) {
  Prepare(*rig_);
  ExpectRejected({}, "ResourceLimit");
  auto twice = bindings_, outside = bindings_, read = bindings_;
  twice.push_back(bindings_[2]);
  outside[2].range = {kBytes, 1};
  read[2].access = AccessMode::kRead;
  ExpectRejected(twice, "InvalidArgument");
  ExpectRejected(outside, "OutOfBounds");
  ExpectRejected(read, "Incompatible");
  Finish(Must(Submit(bindings_)));
}

TEST_P(Conformance, SubmissionCopyPathDiagnostics) {
  Prepare(*rig_);
  const Event event = Must(Submit(bindings_));
  EXPECT_EQ(api().GetPathCounters(),
            (PathCounters{.direct_bindings = 3, .explicit_transfer_bytes = 3 * kBytes}));
  Finish(event);
}

TEST_P(Conformance, SubmissionContextIsolation) {
  const Rig other = rig_->Sibling();
  Prepare(other);
  ExpectRejected(bindings_, "InvalidArgument");
  for (const Buffer buffer : std::exchange(buffers_, {})) Must(api().FreeBuffer(buffer));
  Must(api().DestroyQueue(other.queue));
  Must(api().DestroyContext(other.context));
}

TEST_P(Conformance, EventPendingReleaseTerminalStability) {
  Prepare(*rig_);
  const Event event = Must(Submit(bindings_));
  // With no gate, the work may already have ended.
  if (GetParam().gated) {
    EXPECT_EQ(Must(api().WaitEvent(event, {10'000'000})), kPending);
    EXPECT_EQ(Must(api().PollEvent(event)), kPending);
    const ReleaseResult release = api().DestroyEvent(event);
    ASSERT_EQ(Outcome(release), "Busy");
    EXPECT_EQ(release.error().kind, FailureKind::kRejected);
  }
  Finish(event);
}

// The suite would also take a rejection or a failure. Work with no loop is admitted and completes.
TEST_P(Conformance, TimeoutFiniteAdmission) {
  Prepare(*rig_);
  Finish(Must(Submit(bindings_, {1})));
}

TEST_P(Conformance, EventCancellationRaces) {
  ASSERT_FALSE(info_.capabilities & kEventCancellation);
  ASSERT_EQ(Outcome(api().CancelEvent({})), "Unsupported");
  GTEST_SKIP() << "Vulkan cannot cancel work, so cancellation is not advertised";
}

TEST_P(Conformance, AccountingResourceLifecycle) {
  Prepare(*rig_);
  const Event event = Must(Submit(bindings_));
  EXPECT_EQ(api().GetResourceCounts(), (ResourceCounts{1, 3, 1, 1, 1}));
  Finish(event);
}

}  // namespace
}  // namespace tosavk::test
