// The guest's side of the second artifact format: requests to the host's backend, and the weights that they
// name. Any thread may use it.
#pragma once

#include <mutex>

#include "artifact/format.h"
#include "backend/virtio/client.h"

namespace tosavk::virtio {

class Link {
 public:
  static Result<std::unique_ptr<Link>> Open(const std::string& name);
  explicit Link(std::shared_ptr<Client> client) : client_(std::move(client)) {}
  ~Link();

  Client& client() const { return *client_; }

  // As in Backend. Loading a graph with symbolic sizes narrows its ShapeEnv as compiling it here would.
  Result<Program> Load(Context context, const ArtifactRef& artifact, bool checks);
  Result<PlanSummary> Plan(const ArtifactRef& artifact, PlanDetail detail);
  Result<Program> Specialize(Context context, Program program, std::span<const int64_t> dimensions);
  Result<ProgramInfo> Describe(Program program);
  Result<> ResetVariables(Program program);
  Result<> EventError(Event event);
  Result<> StopRun(Event event);
  Result<artifact::DeviceReply> DescribeDevice();

  // Gives up the weights that are kept for later loads, if that makes room.
  Result<Buffer> Allocate(Context context, const BufferDesc& desc);

 private:
  class Upload;
  // A request with its graph, which stays on the host while this lives.
  struct Prepared {
    artifact::Request request;
    TargetWords target{};
    uint64_t resident_bytes = UINT64_MAX;
    std::vector<std::shared_ptr<Upload>> uploads;
    std::shared_ptr<ShapeEnv> env;
  };

  // The rest need the mutex.
  Result<Prepared> Prepare(const ArtifactRef& artifact);
  // Adds an empty buffer to the request, unless `upload` has one. True if it was added.
  Result<bool> Name(Prepared& prepared, const std::shared_ptr<Upload>& upload, uint64_t bytes);
  template <typename Make>
  std::invoke_result_t<Make> WithRoom(const Prepared& needed, const Make& make);

  Result<Program> Send(Context context, Prepared prepared);
  Result<> Tell(const Prepared& prepared);
  template <typename Reply>
  Result<Reply> Ask(const Prepared& prepared);
  // Of the last request.
  Result<uint64_t> ReplyBytes();
  template <typename Reply>
  Result<Reply> ReadReply(uint64_t bytes);
  Result<> ReserveReply(uint64_t bytes, const Prepared& needed);

  const std::shared_ptr<Client> client_;

  std::mutex mutex_;
  Context context_{};  // Of the replies, the uploads and the placeholders.
  Buffer reply_{};
  uint64_t reply_bytes_ = 0, serial_ = 0;
  std::vector<std::weak_ptr<Upload>> uploads_;
};

}  // namespace tosavk::virtio
