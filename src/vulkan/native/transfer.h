// Copies to and from buffers that the host cannot reach.
#pragma once

#include "vulkan/native/storage.h"

namespace tosavk::vulkan {

// Has a staging buffer in two halves, so that the host copies one while the device copies the other. One
// thread has it at a time, so that a slow source or sink holds no lock.
class Transfer {
 public:
  explicit Transfer(Heaps& heaps) : heaps_(heaps) {}
  Transfer(const Transfer&) = delete;
  ~Transfer();

  // These two may leave their work for `Finish`. The ranges of such work must not overlap.
  Result<> Zero(const Storage& target);
  Result<> Write(const Storage& target, uint64_t offset, uint64_t bytes, const ByteSource& source);
  Result<> Finish();

  struct Download {
    const Storage* source;
    uint64_t offset, bytes;  // Not empty.
    ByteSink* sink;
  };
  Result<> Read(std::span<const Download> downloads);

 private:
  static constexpr uint64_t kHalfBytes = uint64_t{2} << 20;

  // One submission, and its half of the staging buffer.
  struct Batch {
    uint64_t start = 0;
    Owned<vk::CommandPool> pool;
    vk::CommandBuffer commands;
    Owned<vk::Fence> fence;
    bool is_pending = false;
  };

  Result<> Begin(bool staged);
  // Submits `next_`, which becomes `sent_`.
  Result<> Send();
  Result<> Wait(Batch& batch);

  Heaps& heaps_;
  std::unique_ptr<Storage> staging_;
  Batch next_, sent_{.start = kHalfBytes};
  bool recording_ = false;
  uint64_t used_ = 0;
};

}  // namespace tosavk::vulkan
