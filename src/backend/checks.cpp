#include "backend/checks.h"

#include <algorithm>
#include <bit>

namespace tosavk::backend {
namespace {

using enum ErrorCode;

// Alignment is paid for in padding, which no budget counts.
constexpr uint64_t kMaxAlignment = 64 << 10;

Result<> CheckRange(const BufferObject& buffer, uint64_t offset, uint64_t bytes) {
  if (!bytes) return Fail(kInvalidArgument, "the range is empty");
  if (offset <= buffer.desc.bytes && bytes <= buffer.desc.bytes - offset) return {};
  return Fail(kOutOfBounds, "{} bytes at offset {} do not fit in a buffer of {}", bytes, offset,
              buffer.desc.bytes);
}

Result<> CheckAccess(const BufferObject& buffer, AccessMode access) {
  BufferUsage allowing = kMutableState;
  if (access == AccessMode::kRead) {
    allowing |= kProgramInput;
  } else if (access == AccessMode::kWrite) {
    allowing |= kProgramOutput;
  } else if (access != AccessMode::kReadWrite) {
    return Fail(kInvalidArgument, "{} is not an access mode", static_cast<int>(access));
  }
  if (buffer.desc.usage & allowing) return {};
  return Fail(kPermissionDenied, "the buffer's usage does not allow this access");
}

// Takes a copy, so that what is checked is what is used even if the caller's list changes meanwhile.
Result<> AddBinding(Claim& claim, const BindingRef binding, const BufferTable& buffers) {
  BufferObject& buffer = *TRY(buffers.Find(binding.buffer));
  if (buffer.context != claim.queue->context)
    return Fail(kInvalidArgument, "the buffer is of another context");
  TRY(CheckAccess(buffer, binding.access));
  TRY(CheckRange(buffer, binding.range.offset, binding.range.bytes));
  if (binding.slot >= claim.buffers.size()) {
    return Fail(kIncompatible, "the program has only {} slots", claim.buffers.size());
  }
  if (claim.buffers[binding.slot]) return Fail(kInvalidArgument, "it is bound twice");

  const ModelInfo& model = claim.program->info.model;
  const bool input = binding.slot < model.inputs.size();
  const TensorInfo& tensor =
      input ? model.inputs[binding.slot] : model.outputs[binding.slot - model.inputs.size()];
  if (binding.access != (input ? AccessMode::kRead : AccessMode::kWrite)) {
    return Fail(kIncompatible, "{} needs the access {}", Quote(tensor.name), input ? "Read" : "Write");
  }
  if (binding.range.bytes != tensor.bytes) {
    return Fail(kIncompatible, "{} has {} bytes, not {}", Quote(tensor.name), tensor.bytes,
                binding.range.bytes);
  }
  if (binding.range.offset % kBindingAlignment) {
    return Fail(kIncompatible, "the offset {} is not a multiple of {}", binding.range.offset,
                kBindingAlignment);
  }
  claim.buffers[binding.slot] = &buffer;
  claim.bindings[binding.slot] = {buffer.memory.get(), binding.range.offset};
  return {};
}

Result<> CheckAliasing(const Claim& claim) {
  std::vector<BufferObject*> sorted = claim.buffers;
  std::ranges::sort(sorted);
  for (size_t slot = claim.program->info.model.inputs.size(); slot < claim.buffers.size(); ++slot) {
    if (std::ranges::equal_range(sorted, claim.buffers[slot]).size() > 1) {
      return Fail(kIncompatible, "slot {}: an output's buffer cannot be bound to another slot too", slot);
    }
  }
  return {};
}

}  // namespace

Result<> CheckBufferDesc(const BufferDesc& desc, const DeviceInfo& device) {
  const Capabilities needed = desc.domain == MemoryDomain::kHost     ? kHostVisibleMemory
                              : desc.domain == MemoryDomain::kDevice ? kDeviceLocalMemory
                              : desc.domain == MemoryDomain::kShared ? kSharedMemory
                                                                     : 0;
  const int domain = static_cast<int>(desc.domain);
  if (!desc.bytes) return Fail(kInvalidArgument, "a buffer cannot be empty");
  if (!std::has_single_bit(desc.alignment)) {
    return Fail(kInvalidArgument, "the alignment {} is not a power of two", desc.alignment);
  }
  if (!desc.usage || (desc.usage & ~kAnyUsage))
    return Fail(kInvalidArgument, "{:#x} is not a usage", desc.usage);
  if (!needed) return Fail(kInvalidArgument, "{} is not a memory domain", domain);
  if (desc.bytes > device.limits.max_buffer_bytes) {
    return Fail(kResourceLimit, "a buffer may have {} bytes, not {}", device.limits.max_buffer_bytes,
                desc.bytes);
  }
  if (!(device.capabilities & needed))
    return Fail(kUnsupported, "the device has no memory domain {}", domain);
  if (desc.alignment > kMaxAlignment) {
    return Fail(kResourceLimit, "a buffer may be aligned to {} bytes, not {}", kMaxAlignment, desc.alignment);
  }
  return {};
}

Result<> CheckTransfer(const BufferObject& buffer, BufferUsage usage, uint64_t offset, uint64_t bytes) {
  if (!(buffer.desc.usage & usage)) {
    return Fail(kPermissionDenied, "the buffer is not a transfer {}",
                usage == kTransferSource ? "source" : "destination");
  }
  if (buffer.readers || buffer.writers) return Fail(kBusy, "a pending submission holds the buffer");
  return CheckRange(buffer, offset, bytes);
}

Result<Claim> CheckBindings(QueueObject& queue, std::shared_ptr<ProgramObject> program,
                            std::span<const BindingRef> bindings, const BufferTable& buffers) {
  if (queue.context != program->context) {
    return Fail(kInvalidArgument, "the queue and the program are of different contexts");
  }
  const size_t slots = program->info.model.inputs.size() + program->info.model.outputs.size();
  Claim claim{&queue, std::move(program), std::vector<BufferObject*>(slots),
              std::vector<vulkan::Binding>(slots)};
  for (const BindingRef& binding : bindings) {
    if (const Result<> added = AddBinding(claim, binding, buffers); !added) {
      return Fail(added.error().code, "slot {}: {}", binding.slot, added.error().message);
    }
  }
  if (const auto unbound = std::ranges::find(claim.buffers, nullptr); unbound != claim.buffers.end()) {
    return Fail(kIncompatible, "slot {} is not bound", unbound - claim.buffers.begin());
  }
  TRY(CheckAliasing(claim));
  return claim;
}

Result<> CheckConflicts(const Claim& claim) {
  if (claim.program->family->exclusive) return Fail(kBusy, "the program is being reset or profiled");
  for (size_t slot = 0; slot < claim.buffers.size(); ++slot) {
    const BufferObject& buffer = *claim.buffers[slot];
    const bool writes = slot >= claim.program->info.model.inputs.size();
    if (buffer.writers || buffer.transfers || (writes && buffer.readers)) {
      return Fail(kBusy, "slot {}: a pending submission or a transfer holds the buffer", slot);
    }
  }
  return {};
}

}  // namespace tosavk::backend
