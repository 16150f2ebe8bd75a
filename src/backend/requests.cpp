// The host's side of the second artifact format. Each request is a call that a guest's backend passes on.
#include "artifact/graph.h"
#include "backend/graph_source.h"
#include "backend/vulkan_backend.h"
#include "tosa/reader.h"

namespace tosavk::backend {
namespace {

using artifact::Kind;
using artifact::Request;

Result<Request> ReadRequest(const ByteSource& payload, const ProgramLimits& limits) {
  const uint64_t most = std::min(artifact::kMaxRequestBytes, limits.max_artifact_bytes);
  return artifact::Decode<Request>(*TRY(tosa::ReadBytes(payload, {.max_artifact_bytes = most})));
}

// A load reads it where it lies, so nothing may be able to change it meanwhile.
Result<std::span<const std::byte>> BytesOf(const BufferObject& buffer) {
  if (buffer.desc.domain != MemoryDomain::kHost || (buffer.desc.usage & (kProgramOutput | kMutableState)))
    return Fail(ErrorCode::kIncompatible, "a graph's buffers must be host memory that no program can write");
  if (buffer.transfers) return Fail(ErrorCode::kBusy, "a transfer holds one of the graph's buffers");
  return std::span(buffer.memory->mapped(), buffer.desc.bytes);
}

}  // namespace

Result<> VulkanBackend::WithGraph(const ArtifactRef& artifact, const Request& request,
                                  const std::function<Result<>(const ArtifactRef&)>& use) {
  if (request.buffers.empty()) return Fail(ErrorCode::kInvalidArgument, "the artifact names no graph");
  GraphSource source;
  std::vector<BufferObject*> held;
  tosa::Weights weights;
  {
    const std::lock_guard lock(mutex_);
    if (!digests_) digests_ = std::make_shared<ConstantCache>();
    source.constants = digests_;
    for (const Buffer handle : request.buffers) {
      BufferObject& buffer = *held.emplace_back(TRY(buffers_.Find(handle)).get());
      weights.push_back(TRY(BytesOf(buffer)));
      if (held.size() == 1) continue;
      buffer.is_weight = true;
      digests_->AddOriginal({weights.back()});
    }
    for (BufferObject* buffer : held) ++buffer->readers;
  }
  const Finally release{mutex_, [&] {
                          for (BufferObject* buffer : held) --buffer->readers;
                        }};
  const std::span<const std::byte> graph = weights.front();
  weights.erase(weights.begin());
  if (request.file_bytes > graph.size())
    return Fail(ErrorCode::kOutOfBounds, "a file of {} bytes does not fit its buffer", request.file_bytes);

  // The file is no artifact, so it need not fit a frame.
  ProgramLimits limits = options_.program_limits;
  limits.max_artifact_bytes = ProgramLimits().max_artifact_bytes;
  source.make = [&] {
    return artifact::Unpack(graph.first(request.file_bytes), graph.subspan(request.file_bytes), weights,
                            limits, options_.budget.load_nanoseconds);
  };
  if (request.has_target) source.target = artifact.target;
  return artifact::WithinLimits([&] {
    return use({.payload = source,
                .resident_bytes = artifact.resident_bytes,
                .variables_of = request.program,
                .arena_id = request.arena_id});
  });
}

Result<> VulkanBackend::ChargeExpressions(Program program) {
  const std::shared_ptr<ProgramObject> object = TRY(Find(programs_, program));
  if (!object->symbolic) return {};
  object->symbolic->env->SetLimits({});  // Its deadline was the load's.
  object->expressions = Charge(memory_);
  return object->expressions.Set(artifact::kTermBytes * object->symbolic->env->terms(),
                                 "the program's sizes");
}

Result<Program> VulkanBackend::Perform(Context context, const ArtifactRef& artifact, const Request& request,
                                       std::vector<std::byte>& reply) {
  switch (request.kind) {
    case Kind::kLoadProgram: {
      Program program{};
      const Result<> loaded = Guard([&] {
        return WithGraph(artifact, request, [&](const ArtifactRef& graph) -> Result<> {
          program = TRY(Load(context, graph, options_.checks && request.checks));
          return ChargeExpressions(program);
        });
      });
      if (!loaded) (void)UnloadProgram(program);
      return loaded.transform([&] { return program; });
    }
    case Kind::kSpecializeProgram:
      if (TRY(Find(programs_, request.program))->context_handle != context)
        return Fail(ErrorCode::kInvalidArgument, "the program is of another context");
      return SpecializeProgram(request.program, request.dimensions);
    case Kind::kPlanProgram: {
      const auto plan = [&](const ArtifactRef& graph) -> Result<> {
        reply = artifact::Encode(TRY(loader_.Plan(graph, request.detail)));
        return {};
      };
      TRY(WithGraph(artifact, request, plan));
      return AddPlaceholder(context);
    }
    case Kind::kDescribeProgram: {
      const std::shared_ptr<ProgramObject> program = TRY(Find(programs_, request.program));
      reply = artifact::Encode(artifact::ProgramReply{
          program->Describe(), program->symbolic ? program->symbolic->env->List() : ShapeEnv::Listing()});
      return AddPlaceholder(context);
    }
    case Kind::kResetVariables: TRY(ResetVariables(request.program)); return AddPlaceholder(context);
    case Kind::kEventError: {
      const Result<> outcome = EventError(request.event);
      reply = artifact::Encode(outcome ? std::nullopt : std::optional(outcome.error()));
      return AddPlaceholder(context);
    }
    case Kind::kStopRun: TRY(StopRun(request.event)); return AddPlaceholder(context);
    case Kind::kDescription: {
      artifact::DeviceReply device{Description(), GetUsage()};
      if (const uint64_t budget = options_.budget.memory_bytes)
        device.description.memory_bytes = std::min(device.description.memory_bytes, budget);
      reply = artifact::Encode(device);
      return AddPlaceholder(context);
    }
  }
  return Fail(ErrorCode::kUnsupported, "the artifact is a request of the unknown kind {}",
              static_cast<int>(request.kind));
}

Result<Program> VulkanBackend::Answer(Context context, const ArtifactRef& artifact) {
  const Request request = TRY(ReadRequest(artifact.payload, options_.program_limits));
  const uint64_t room = TRY(Find(buffers_, request.reply))->desc.bytes;
  std::vector<std::byte> reply;
  Result<Program> program = Guard([&] { return Perform(context, artifact, request, reply); });
  const Result<> replied = Guard([&]() -> Result<> {
    if (!program) reply = artifact::Encode(program.error());
    if (reply.empty()) return {};
    const std::vector<std::byte> header =
        artifact::Encode(artifact::ReplyHeader{request.serial, reply.size()});
    if (header.size() + reply.size() <= room)
      TRY(WriteBuffer(request.reply, header.size(), SpanSource(reply)));
    return WriteBuffer(request.reply, 0, SpanSource(header));
  });
  if (!program || replied) return program;
  (void)UnloadProgram(*program);
  return std::unexpected(replied.error());
}

}  // namespace tosavk::backend
