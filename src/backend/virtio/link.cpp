#include "backend/virtio/link.h"

#include <algorithm>

#include "artifact/graph.h"
#include "artifact/shapes.h"
#include "backend/budget.h"
#include "backend/graph_source.h"
#include "backend/model.h"
#include "base/guard.h"
#include "base/mapping.h"

namespace tosavk::virtio {
namespace {

using artifact::Kind;
using artifact::ReplyHeader;

// Any error fits, and the description of a small model.
constexpr uint64_t kFirstReplyBytes = 64 << 10;

BufferDesc HostBuffer(uint64_t bytes) {
  return {bytes, kBindingAlignment, MemoryDomain::kHost, kTransferSource | kTransferDestination};
}

}  // namespace

// Bytes in the host's memory. Those of a weight belong to its model's ConstantCache, if it has one, so that a
// further class of shapes or program of that model sends none.
class Link::Upload {
 public:
  explicit Upload(const std::shared_ptr<Client>& client) : client_(client) {}
  Upload(const Upload&) = delete;
  ~Upload() { Drop(); }

  // False if it had nothing.
  bool Drop() {
    const std::shared_ptr<Client> client = client_.lock();
    return buffer != Buffer{} && client && client->Release(std::exchange(buffer, {}));
  }

  Buffer buffer{};

 private:
  const std::weak_ptr<Client> client_;
};

Result<std::unique_ptr<Link>> Link::Open(const std::string& name) {
  auto link = std::make_unique<Link>(TRY(Client::Open(name)));
  link->context_ = TRY(link->client_->CreateContext());
  TRY(link->ReserveReply(kFirstReplyBytes, {}));
  return link;
}

Link::~Link() {
  for (const std::weak_ptr<Upload>& entry : uploads_) {
    if (const std::shared_ptr<Upload> upload = entry.lock()) upload->Drop();
  }
  (void)client_->Release(reply_);
  (void)client_->Release(context_);
}

template <typename Make>
std::invoke_result_t<Make> Link::WithRoom(const Prepared& needed, const Make& make) {
  auto made = make();
  if (made || !backend::LacksRoom(made.error())) return made;
  bool has_dropped = false;
  for (const std::weak_ptr<Upload>& entry : uploads_) {
    const std::shared_ptr<Upload> upload = entry.lock();
    if (upload && !std::ranges::contains(needed.uploads, upload)) has_dropped |= upload->Drop();
  }
  return has_dropped ? make() : made;
}

Result<Buffer> Link::Allocate(Context context, const BufferDesc& desc) {
  const std::lock_guard lock(mutex_);
  return WithRoom({}, [&] { return client_->Allocate(context, desc); });
}

Result<> Link::ReserveReply(uint64_t bytes, const Prepared& needed) {
  const Buffer larger = TRY(WithRoom(needed, [&] { return client_->Allocate(context_, HostBuffer(bytes)); }));
  if (reply_ != Buffer{}) (void)client_->Release(reply_);
  reply_ = larger;
  reply_bytes_ = bytes;
  return {};
}

Result<uint64_t> Link::ReplyBytes() {
  std::array<std::byte, ReplyHeader::kBytes> bytes{};
  TRY(client_->Read(reply_, 0, bytes));
  const ReplyHeader header = TRY(artifact::Decode<ReplyHeader>(bytes));
  if (header.serial != serial_) return Fail(ErrorCode::kUnsupported, "the host gave no reply");
  return header.bytes;
}

template <typename Reply>
Result<Reply> Link::ReadReply(uint64_t bytes) {
  std::vector<std::byte> reply(std::min(bytes, reply_bytes_));
  TRY(client_->Read(reply_, ReplyHeader::kBytes, reply));
  return artifact::Decode<Reply>(reply);
}

Result<Program> Link::Send(Context context, Prepared prepared) {
  return WithRoom(prepared, [&]() -> Result<Program> {
    prepared.request.serial = ++serial_;
    prepared.request.reply = reply_;
    const Result<Program> program =
        client_->Load(context, prepared.target, prepared.resident_bytes, artifact::Encode(prepared.request));
    if (program) return program;
    // The protocol gives only a status. The reply has the cause, unless it was the daemon that refused.
    const Result<Error> cause =
        ReplyBytes().and_then([&](uint64_t bytes) { return ReadReply<Error>(bytes); });
    return std::unexpected(cause && cause->code == program.error().code ? *cause : program.error());
  });
}

Result<> Link::Tell(const Prepared& prepared) { return client_->Release(TRY(Send(context_, prepared))); }

template <typename Reply>
Result<Reply> Link::Ask(const Prepared& prepared) {
  TRY(Tell(prepared));
  const uint64_t bytes = TRY(ReplyBytes());
  if (bytes <= reply_bytes_ - ReplyHeader::kBytes) return ReadReply<Reply>(bytes);
  TRY(ReserveReply(ReplyHeader::kBytes + bytes, prepared));
  return Ask<Reply>(prepared);
}

Result<bool> Link::Name(Prepared& prepared, const std::shared_ptr<Upload>& upload, uint64_t bytes) {
  prepared.uploads.push_back(upload);
  const bool is_new = upload->buffer == Buffer{};
  if (is_new)
    upload->buffer = TRY(WithRoom(prepared, [&] { return client_->Allocate(context_, HostBuffer(bytes)); }));
  prepared.request.buffers.push_back(upload->buffer);
  return is_new;
}

Result<Link::Prepared> Link::Prepare(const ArtifactRef& artifact) {
  TRY(backend::CheckArtifact(artifact, {}));
  Prepared prepared{{.program = artifact.variables_of, .arena_id = artifact.arena_id},
                    artifact.target,
                    artifact.resident_bytes};
  ConstantCache* constants = backend::ConstantsOf(artifact);
  artifact::Packed packed{.weights = {artifact.weights.begin(), artifact.weights.end()}};
  const auto* source = dynamic_cast<const backend::GraphSource*>(&artifact.payload);
  if (source) {
    tosa::Graph graph = TRY(source->make());
    prepared.env = graph.env;
    prepared.request.has_target = source->target.has_value();
    prepared.target = source->target.value_or(TargetWords{});
    packed = artifact::Pack(std::move(graph), constants);
  }

  const SpanSource written(packed.file);
  const ByteSource& file = source ? written : artifact.payload;
  prepared.request.file_bytes = file.Size();
  if (file.Size() == 0) return Fail(ErrorCode::kInvalidArgument, "the artifact is empty");
  TRY(Name(prepared, std::make_shared<Upload>(client_), file.Size() + packed.symbols.size()));
  TRY(client_->Write(prepared.request.buffers[0], 0, file));
  if (!packed.symbols.empty()) TRY(client_->Write(prepared.request.buffers[0], file.Size(), packed.symbols));

  std::erase_if(uploads_, [](const std::weak_ptr<Upload>& entry) { return entry.expired(); });
  // An upload keeps the client's address from being used again.
  const std::string key = Format("upload to {}", static_cast<const void*>(client_.get()));
  const auto make = [&] {
    const auto upload = std::make_shared<Upload>(client_);
    uploads_.push_back(upload);
    return upload;
  };
  for (const std::span<const std::byte> weight : packed.weights) {
    const std::shared_ptr<Upload> upload = constants ? constants->Get(weight, key, make) : make();
    if (!TRY(Name(prepared, upload, weight.size()))) continue;
    const Result<> sent = Guard([&] { return client_->Write(upload->buffer, 0, ConstantSource(weight)); });
    if (!sent) upload->Drop();
    TRY(sent);
  }
  return prepared;
}

Result<Program> Link::Load(Context context, const ArtifactRef& artifact, bool checks) {
  const std::lock_guard lock(mutex_);
  Prepared prepared = TRY(Prepare(artifact));
  prepared.request.kind = Kind::kLoadProgram;
  prepared.request.checks = checks;
  const Program program = TRY(Send(context, prepared));
  if (!prepared.env) return program;
  const Result<> narrowed = Guard([&]() -> Result<> {
    const auto reply =
        TRY(Ask<artifact::ProgramReply>({{.kind = Kind::kDescribeProgram, .program = program}}));
    TRY(artifact::Replay(reply.shapes, *prepared.env));
    return {};
  });
  if (!narrowed) (void)client_->Release(program);
  return narrowed.transform([&] { return program; });
}

Result<PlanSummary> Link::Plan(const ArtifactRef& artifact, PlanDetail detail) {
  const std::lock_guard lock(mutex_);
  Prepared prepared = TRY(Prepare(artifact));
  prepared.request.kind = Kind::kPlanProgram;
  prepared.request.detail = detail;
  return Ask<PlanSummary>(prepared);
}

Result<Program> Link::Specialize(Context context, Program program, std::span<const int64_t> dimensions) {
  const std::lock_guard lock(mutex_);
  return Send(context, {{.kind = Kind::kSpecializeProgram,
                         .program = program,
                         .dimensions = {dimensions.begin(), dimensions.end()}}});
}

Result<ProgramInfo> Link::Describe(Program program) {
  const std::lock_guard lock(mutex_);
  return TRY(Ask<artifact::ProgramReply>({{.kind = Kind::kDescribeProgram, .program = program}})).info;
}

Result<> Link::ResetVariables(Program program) {
  const std::lock_guard lock(mutex_);
  return Tell({{.kind = Kind::kResetVariables, .program = program}});
}

Result<> Link::EventError(Event event) {
  const std::lock_guard lock(mutex_);
  std::optional<Error> cause = TRY(Ask<std::optional<Error>>({{.kind = Kind::kEventError, .event = event}}));
  if (cause) return std::unexpected(*std::move(cause));
  return {};
}

Result<> Link::StopRun(Event event) {
  const std::lock_guard lock(mutex_);
  return Tell({{.kind = Kind::kStopRun, .event = event}});
}

Result<artifact::DeviceReply> Link::DescribeDevice() {
  const std::lock_guard lock(mutex_);
  return Ask<artifact::DeviceReply>({{.kind = Kind::kDescription}});
}

}  // namespace tosavk::virtio
