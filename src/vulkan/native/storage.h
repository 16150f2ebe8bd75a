// Buffers, and the copies that reach those which the host cannot.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "vulkan/native/gpu.h"

namespace tosavk::vulkan {

class Heaps;

class Storage final : public Memory {
 public:
  explicit Storage(Heaps& heaps) : heaps_(heaps) {}
  Storage(const Storage&) = delete;
  ~Storage() override;

  uint64_t AllocationBytes() const override { return allocation_bytes_; }
  BufferProperties Properties() const override;
  Result<> Write(uint64_t offset, uint64_t bytes, const ByteSource& source) override;
  Result<> Read(uint64_t offset, uint64_t bytes, ByteSink& sink) override;

  vk::Buffer handle() const { return handle_; }
  uint64_t bytes() const { return bytes_; }
  uint64_t id() const { return id_; }  // Unlike a handle, never used again.
  uint64_t address() const { return address_; }
  std::byte* mapped() const { return mapped_; }

  // After the host writes, and before it reads. They do nothing in coherent memory.
  vk::Result Flush(uint64_t offset, uint64_t bytes) const;
  vk::Result Invalidate(uint64_t offset, uint64_t bytes) const;

 private:
  friend class Heaps;

  Result<> WriteNotCoherent(uint64_t offset, uint64_t bytes, const ByteSource& source);

  Heaps& heaps_;
  // An invalidate discards all that is not yet flushed in its atoms, another thread's bytes included.
  std::mutex unflushed_;
  VkBuffer handle_ = VK_NULL_HANDLE;
  VmaAllocation allocation_ = nullptr;
  uint64_t bytes_ = 0, allocation_bytes_ = 0, id_ = 0, address_ = 0;
  uint32_t flags_ = 0;
  std::byte* mapped_ = nullptr;
};

// Copies through a staging buffer of fixed size. One thread has it at a time, so that a slow source
// or sink holds no lock.
class Transfer {
 public:
  static constexpr uint64_t kStagingBytes = uint64_t{4} << 20;

  explicit Transfer(Heaps& heaps) : heaps_(heaps) {}

  // These two may leave their work for `Finish`. The ranges of one batch must not overlap.
  Result<> Zero(const Storage& target);
  Result<> Write(const Storage& target, uint64_t offset, uint64_t bytes, const ByteSource& source);
  Result<> Finish();
  Result<> Read(const Storage& source, uint64_t offset, uint64_t bytes, ByteSink& sink);

 private:
  friend class Heaps;

  Result<> Begin(bool staged);

  Heaps& heaps_;
  Owned<vk::CommandPool> pool_;
  vk::CommandBuffer commands_;
  Owned<vk::Fence> fence_;
  std::unique_ptr<Storage> staging_;
  bool recording_ = false;
  uint64_t used_ = 0;
};

class Heaps {
 public:
  explicit Heaps(Gpu& gpu);

  Gpu& gpu() const { return gpu_; }

  // Zeroed, because drivers hand freed memory to its next owner as it is.
  Result<std::unique_ptr<Storage>> Allocate(uint64_t bytes, Purpose purpose,
                                            uint64_t alignment = compiler::kTensorAlignment);

  // Lends a transfer to `work`, and finishes what that leaves.
  Result<> WithTransfer(const std::function<Result<>(Transfer&)>& work);

 private:
  Gpu& gpu_;
  std::array<std::vector<uint32_t>, 5> ranked_;  // By purpose.
  std::atomic<uint64_t> ids_ = 0;
  std::mutex mutex_;
  std::array<std::unique_ptr<Transfer>, 4> idle_;
};

}  // namespace tosavk::vulkan
