// Buffers, and the heaps that they come from.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "vulkan/native/gpu.h"

namespace tosavk::vulkan {

class Heaps;
class Transfer;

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
  std::byte* mapped() const override { return mapped_; }

  // Whether the host reads so many bytes through a transfer.
  bool StagesRead(uint64_t bytes) const;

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

class Heaps {
 public:
  explicit Heaps(Gpu& gpu);
  ~Heaps();

  Gpu& gpu() const { return gpu_; }

  // Zeroed, because drivers hand freed memory to its next owner as it is.
  Result<std::unique_ptr<Storage>> Allocate(uint64_t bytes, Purpose purpose,
                                            uint64_t alignment = compiler::kTensorAlignment);

  // As in Device.
  Result<> Write(std::span<Memory* const> memories, std::span<const BufferWrite> writes);
  Result<> Read(std::span<Memory* const> memories, std::span<const BufferRead> reads);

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
