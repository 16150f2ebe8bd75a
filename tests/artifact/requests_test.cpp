// The host's side of the second artifact format, on a device.
#include <gmock/gmock.h>

#include "artifact/format.h"
#include "tests/backend/rig.h"

namespace tosavk::artifact {
namespace {

using namespace test;
using testing::HasSubstr;

constexpr size_t kCount = 1024;  // Enough for its digest to be remembered.

struct Requests : testing::Test {
  Buffer Holding(std::span<const std::byte> bytes, BufferUsage usage = kTransferSource | kTransferDestination,
                 MemoryDomain domain = MemoryDomain::kHost) const {
    const Buffer buffer = Must(rig->AllocateBuffer(rig.context, {bytes.size(), 16, domain, usage})).buffer;
    Must(rig->WriteBuffer(buffer, 0, SpanSource(bytes)));
    return buffer;
  }

  Result<Program> Send(const std::vector<std::byte>& bytes) const {
    return rig->LoadProgram(rig.context, {.format = kFormat, .payload = SpanSource(bytes)});
  }

  static BackendOptions ForOneGuest() {
    BackendOptions options = TestOptions();
    options.one_guest = true;
    return options;
  }

  Rig rig{ForOneGuest()};
  const File file = SubtractFile(kCount);
  const Ints weight = Sequence(kCount, 0, 2);
  Request load{.reply = Holding(File(4096)),
               .buffers = {Holding(file), Holding(std::as_bytes(std::span(weight)))},
               .file_bytes = file.size(),
               .has_target = false};
};

TEST_F(Requests, AWeightIsReadAnewOnceItsBufferHasChanged) {
  const Program first = Must(Send(Encode(load)));
  rig.Write(load.buffers[1], Sequence(kCount, 0, 3));
  const Program second = Must(Send(Encode(load)));
  for (const Buffer buffer : load.buffers) Must(rig->FreeBuffer(buffer));
  EXPECT_EQ(rig.Run(first, {Sequence(kCount, 0, 5)}), Sequence(kCount, 0, 3));
  EXPECT_EQ(rig.Run(second, {Sequence(kCount, 0, 5)}), Sequence(kCount, 0, 2));
}

TEST_F(Requests, ProgramsShareAWeightThatWasSentTwice) {
  Must(Send(Encode(load)));
  load.buffers[1] = Holding(std::as_bytes(std::span(weight)));
  const ProgramInfo second = Must(rig->DescribeProgram(Must(Send(Encode(load)))));
  const bool has_addresses = std::ranges::contains(rig->Description().features, "addresses");
  EXPECT_EQ(second.shared_bytes, has_addresses ? sizeof(int32_t) * kCount : 0);
}

TEST_F(Requests, ARefusalLeavesNothingAndItsReplyHasTheCause) {
  const std::tuple<std::function<void(Request&)>, const char*, const char*> cases[] = {
      {[](Request& r) { r.buffers.clear(); }, "InvalidArgument", "names no graph"},
      {[](Request& r) { r.buffers[1] = Buffer{UINT64_MAX}; }, "InvalidArgument", "not a live buffer"},
      {[&](Request& r) { r.buffers[0] = Holding(file, kAnyUsage); }, "Incompatible", "no program can write"},
      {[&](Request& r) { r.buffers[0] = Holding(file, kTransferDestination, MemoryDomain::kDevice); },
       "Incompatible", "host memory"},
      {[](Request& r) { ++r.file_bytes; }, "OutOfBounds", "does not fit its buffer"},
      {[](Request& r) { r.buffers[1] = r.buffers[0]; }, "InvalidArgument", "bytes, not"},
      {[](Request& r) { r.buffers.resize(4, r.buffers[1]); }, "InvalidArgument", "3 weights are given for 2"},
      {[](Request& r) { r.has_target = true; }, "Incompatible", "target"},
      {[](Request& r) { r.kind = Kind{99}; }, "Unsupported", "unknown kind 99"},
      {[](Request& r) { r.kind = Kind::kSpecializeProgram; }, "InvalidArgument", "not a live program"},
      {[](Request& r) { r.kind = Kind::kStopRun; }, "InvalidArgument", "not a live event"},
  };
  for (const auto& [spoil, outcome, cause] : cases) {
    Request request = load;
    request.serial = ++load.serial;
    spoil(request);
    EXPECT_EQ(Outcome(Send(Encode(request))), outcome) << cause;
    File reply(4096);
    Must(rig->ReadBuffers({{{load.reply, reply}}}));
    const auto [serial, bytes] = Must(Decode<ReplyHeader>(std::span(reply).first(ReplyHeader::kBytes)));
    EXPECT_EQ(serial, request.serial);
    EXPECT_THAT(Must(Decode<Error>(std::span(reply).subspan(ReplyHeader::kBytes, bytes))).message,
                HasSubstr(cause));
  }
  EXPECT_EQ(rig->GetResourceCounts().programs, 0u);
  for (const Buffer buffer : load.buffers) EXPECT_TRUE(rig->FreeBuffer(buffer));
}

TEST_F(Requests, AnotherVersionAndALongRequestAreRefused) {
  std::vector<std::byte> bytes = Encode(load);
  bytes[0] = std::byte{2};
  EXPECT_THAT(Send(bytes).error().message, HasSubstr("version 2"));
  load.dimensions.resize(kMaxRequestBytes / 8);
  EXPECT_EQ(Outcome(Send(Encode(load))), "ResourceLimit");
}

TEST_F(Requests, ABackendOfSeveralGuestsTakesNone) {
  const Rig other;
  const std::vector<std::byte> bytes = Encode(load);
  EXPECT_EQ(Outcome(other->LoadProgram(other.context, {.format = kFormat, .payload = SpanSource(bytes)})),
            "Unsupported");
}

TEST_F(Requests, APlaceholderCanOnlyBeUnloaded) {
  const Program placeholder = Must(Send(Encode(Request{.kind = Kind::kDescription, .reply = load.reply})));
  EXPECT_EQ(Outcome(rig->DescribeProgram(placeholder)), "InvalidArgument");
  EXPECT_EQ(Outcome(rig->Submit(rig.queue, placeholder, {{{0, load.reply, {0, 4}}}})), "InvalidArgument");
  EXPECT_EQ(Outcome(rig->UnloadProgram(placeholder)), "ok");
  EXPECT_EQ(rig->GetResourceCounts().programs, 0u);
}

}  // namespace
}  // namespace tosavk::artifact
