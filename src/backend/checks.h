// The contract's checks on a caller's arguments, in the contract's order. They change nothing.
#pragma once

#include <span>

#include "backend/objects.h"

namespace tosavk::backend {

Result<> CheckBufferDesc(const BufferDesc& desc, const DeviceInfo& device);

// `usage` is kTransferSource or kTransferDestination.
Result<> CheckTransfer(const BufferObject& buffer, BufferUsage usage, uint64_t offset, uint64_t bytes);

// Gives what the run would hold, not yet taken.
Result<Claim> CheckBindings(QueueObject& queue, std::shared_ptr<ProgramObject> program,
                            std::span<const BindingRef> bindings, const BufferTable& buffers);

// kBusy if another run or call holds something that `claim` needs.
Result<> CheckConflicts(const Claim& claim);

// A release that failed has changed nothing.
inline ReleaseResult AsRelease(Result<> result) {
  if (result) return {};
  return std::unexpected(ReleaseFailure{std::move(result.error())});
}

}  // namespace tosavk::backend
