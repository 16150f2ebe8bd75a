#include "vulkan/native/transfer.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tosavk::vulkan {

// After a failure, the device may still be using the staging buffer and the caller's.
Transfer::~Transfer() {
  for (const Batch* batch : {&next_, &sent_}) {
    if (batch->is_pending) (void)heaps_.gpu().Finish(*batch->fence);
  }
}

Result<> Transfer::Begin(bool staged) {
  Gpu& gpu = heaps_.gpu();
  if (staged && !staging_) staging_ = TRY(heaps_.Allocate(2 * kHalfBytes, Purpose::kStaging));
  if (recording_) return {};
  TRY(Wait(next_));
  if (!next_.pool) next_.pool = TRY(gpu.CreateCommandPool());
  if (!next_.commands) next_.commands = TRY(gpu.AllocateCommands(*next_.pool));
  if (!next_.fence) next_.fence = TRY(gpu.CreateFence());
  TRY(gpu.Check(gpu.device().resetCommandPool(*next_.pool, {}, gpu.api()), "resetting a command pool"));
  TRY(gpu.Check(next_.commands.begin({.flags = vk::CommandBufferUsageFlagBits::eOneTimeSubmit}, gpu.api()),
                "recording a transfer"));
  recording_ = true;
  return {};
}

Result<> Transfer::Send() {
  if (!std::exchange(recording_, false)) return {};
  Gpu& gpu = heaps_.gpu();
  if (used_) TRY(gpu.Check(staging_->Flush(next_.start, std::exchange(used_, 0)), "writing staging memory"));
  gpu.FullBarrier(next_.commands);
  TRY(gpu.Check(next_.commands.end(gpu.api()), "recording a transfer"));
  TRY(gpu.Check(gpu.Submit({&next_.commands, 1}, *next_.fence), "submitting a transfer"));
  next_.is_pending = true;
  std::swap(next_, sent_);
  return {};
}

Result<> Transfer::Wait(Batch& batch) {
  if (!std::exchange(batch.is_pending, false)) return {};
  return heaps_.gpu().Check(heaps_.gpu().Finish(*batch.fence), "waiting for a transfer");
}

Result<> Transfer::Finish() {
  TRY(Send());
  TRY(Wait(next_));
  return Wait(sent_);
}

Result<> Transfer::Zero(const Storage& target) {
  TRY(Begin(false));
  next_.commands.fillBuffer(target.handle(), 0, vk::WholeSize, 0, heaps_.gpu().api());
  return {};
}

Result<> Transfer::Write(const Storage& target, uint64_t offset, uint64_t total, const ByteSource& source) {
  for (uint64_t done = 0; done < total;) {
    if (used_ == kHalfBytes) TRY(Send());
    TRY(Begin(true));
    const uint64_t at = next_.start + used_, bytes = std::min(total - done, kHalfBytes - used_);
    TRY(source.ReadAt(done, {staging_->mapped() + at, bytes}));
    next_.commands.copyBuffer(staging_->handle(), target.handle(), vk::BufferCopy{at, offset + done, bytes},
                              heaps_.gpu().api());
    used_ = RoundUp(used_ + bytes, compiler::kTensorAlignment);
    done += bytes;
  }
  return {};
}

Result<> Transfer::Read(std::span<const Download> downloads) {
  struct Part {
    ByteSink* sink;
    uint64_t to, staged_at, bytes;
  };
  uint64_t done = 0;  // Of the first download.
  // Submits copies for as much as one half holds.
  const auto request = [&]() -> Result<std::vector<Part>> {
    std::vector<Part> parts;
    for (uint64_t used = 0; !downloads.empty() && used < kHalfBytes;) {
      TRY(Begin(true));
      const auto& [source, offset, total, sink] = downloads.front();
      const uint64_t at = next_.start + used, bytes = std::min(total - done, kHalfBytes - used);
      parts.push_back({sink, done, at, bytes});
      next_.commands.copyBuffer(source->handle(), staging_->handle(),
                                vk::BufferCopy{offset + done, at, bytes}, heaps_.gpu().api());
      used = RoundUp(used + bytes, compiler::kTensorAlignment);
      done = (done + bytes) % total;
      if (done == 0) downloads = downloads.subspan(1);
    }
    TRY(Send());
    return parts;
  };
  TRY(Finish());
  for (std::vector<Part> requested = TRY(request()); !requested.empty();) {
    TRY(Wait(sent_));
    const std::vector<Part> arrived = std::exchange(requested, TRY(request()));
    for (const auto& [sink, to, staged_at, bytes] : arrived) {
      TRY(heaps_.gpu().Check(staging_->Invalidate(staged_at, bytes), "reading staging memory"));
      TRY(sink->WriteAt(to, {staging_->mapped() + staged_at, bytes}));
    }
  }
  return {};
}

}  // namespace tosavk::vulkan
