#include "vulkan/native/storage.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "vulkan/native/transfer.h"

namespace tosavk::vulkan {
namespace {

// Past this, a copy on the device beats reading its memory across the bus.
constexpr uint64_t kMaxUncachedRead = 256;

// The allocator keeps to this limit, but reports it as a lack of memory.
bool AtAllocationLimit(VmaAllocator allocator) {
  VmaBudget heaps[VK_MAX_MEMORY_HEAPS] = {};
  vmaGetHeapBudgets(allocator, heaps);
  uint64_t count = 0;
  for (const VmaBudget& heap : heaps) count += heap.statistics.blockCount;
  const VkPhysicalDeviceProperties* device = nullptr;
  vmaGetPhysicalDeviceProperties(allocator, &device);
  return count >= device->limits.maxMemoryAllocationCount;
}

}  // namespace

Storage::~Storage() { vmaDestroyBuffer(heaps_.gpu().allocator(), handle_, allocation_); }

BufferProperties Storage::Properties() const {
  return kDirectBinding | (mapped_ ? kHostVisible : 0) | (flags_ & MemoryType::kLocal ? kDeviceLocal : 0);
}

vk::Result Storage::Flush(uint64_t offset, uint64_t bytes) const {
  return vk::Result(vmaFlushAllocation(heaps_.gpu().allocator(), allocation_, offset, bytes));
}

vk::Result Storage::Invalidate(uint64_t offset, uint64_t bytes) const {
  return vk::Result(vmaInvalidateAllocation(heaps_.gpu().allocator(), allocation_, offset, bytes));
}

Result<> Storage::Write(uint64_t offset, uint64_t bytes, const ByteSource& source) {
  if (!mapped_) {
    return heaps_.WithTransfer(
        [&](Transfer& transfer) { return transfer.Write(*this, offset, bytes, source); });
  }
  if (!(flags_ & MemoryType::kCoherent)) return WriteNotCoherent(offset, bytes, source);
  return source.ReadAt(0, {mapped_ + offset, bytes});
}

Result<> Storage::WriteNotCoherent(uint64_t offset, uint64_t total, const ByteSource& source) {
  // Through a block of our own, so that a slow source holds no lock.
  std::array<std::byte, 64 << 10> block{};
  for (uint64_t done = 0; done < total; done += block.size()) {
    const uint64_t at = offset + done, bytes = std::min<uint64_t>(total - done, block.size());
    TRY(source.ReadAt(done, {block.data(), bytes}));
    const std::lock_guard lock(unflushed_);
    // Whole atoms are flushed, so the bytes beside the range must be current first.
    TRY(heaps_.gpu().Check(Invalidate(at, bytes), "reading mapped memory"));
    std::memcpy(mapped_ + at, block.data(), bytes);
    TRY(heaps_.gpu().Check(Flush(at, bytes), "writing mapped memory"));
  }
  return {};
}

bool Storage::StagesRead(uint64_t bytes) const {
  return !mapped_ ||
         ((flags_ & MemoryType::kLocal) && !(flags_ & MemoryType::kCached) && bytes > kMaxUncachedRead);
}

Result<> Storage::Read(uint64_t offset, uint64_t bytes, ByteSink& sink) {
  if (StagesRead(bytes)) {
    const Transfer::Download download{this, offset, bytes, &sink};
    return heaps_.WithTransfer([&](Transfer& transfer) { return transfer.Read({&download, 1}); });
  }
  if (!(flags_ & MemoryType::kCoherent)) {
    const std::lock_guard lock(unflushed_);
    TRY(heaps_.gpu().Check(Invalidate(offset, bytes), "reading mapped memory"));
  }
  return sink.WriteAt(0, {mapped_ + offset, bytes});
}

Heaps::Heaps(Gpu& gpu) : gpu_(gpu) {
  for (size_t i = 0; i < ranked_.size(); ++i) {
    ranked_[i] = RankMemoryTypes(gpu.adapter().memory_types, static_cast<Purpose>(i));
  }
}

Heaps::~Heaps() = default;

Result<std::unique_ptr<Storage>> Heaps::Allocate(uint64_t bytes, Purpose purpose, uint64_t alignment) {
  const bool addresses = gpu_.adapter().caps.addresses;
  auto storage = std::make_unique<Storage>(*this);
  storage->bytes_ = RoundUp(std::max<uint64_t>(bytes, 1), compiler::kTensorAlignment);
  storage->id_ = ++ids_;

  using Usage = vk::BufferUsageFlagBits;
  vk::BufferCreateInfo buffer{.size = storage->bytes_,
                              .usage = Usage::eStorageBuffer | Usage::eTransferSrc | Usage::eTransferDst};
  if (addresses) buffer.usage |= Usage::eShaderDeviceAddress;
  VmaAllocationInfo made{};
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  for (const uint32_t type : ranked_[static_cast<size_t>(purpose)]) {
    const VmaAllocationCreateInfo place{
        .flags = purpose == Purpose::kDevice ? 0u : uint32_t{VMA_ALLOCATION_CREATE_MAPPED_BIT},
        .memoryTypeBits = 1u << type};
    const VkResult attempt =
        vmaCreateBufferWithAlignment(gpu_.allocator(), &static_cast<const VkBufferCreateInfo&>(buffer),
                                     &place, alignment, &storage->handle_, &storage->allocation_, &made);
    // The allocator's word for a type that cannot hold buffers.
    if (attempt != VK_ERROR_FEATURE_NOT_PRESENT) result = attempt;
    if (result != VK_ERROR_OUT_OF_DEVICE_MEMORY) break;
  }
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY && AtAllocationLimit(gpu_.allocator()))
    result = VK_ERROR_TOO_MANY_OBJECTS;
  if (gpu_.Note(vk::Result(result)) != vk::Result::eSuccess) {
    return Failure(vk::Result(result), Format("allocating {} bytes", bytes));
  }
  storage->allocation_bytes_ = made.size;
  storage->flags_ = gpu_.adapter().memory_types[made.memoryType].flags;
  if (addresses) storage->address_ = gpu_.device().getBufferAddress({.buffer = storage->handle_}, gpu_.api());

  if (purpose == Purpose::kDevice) {
    TRY(WithTransfer([&](Transfer& transfer) { return transfer.Zero(*storage); }));
  } else {
    storage->mapped_ = static_cast<std::byte*>(made.pMappedData);
    std::memset(storage->mapped_, 0, storage->bytes_);
    TRY(gpu_.Check(storage->Flush(0, storage->bytes_), "clearing new memory"));
  }
  return storage;
}

Result<> Heaps::Write(std::span<Memory* const> memories, std::span<const BufferWrite> writes) {
  return WithTransfer([&](Transfer& transfer) -> Result<> {
    for (size_t i = 0; i < writes.size(); ++i) {
      auto& storage = static_cast<Storage&>(*memories[i]);
      const SpanSource source(writes[i].data);
      TRY(storage.mapped() ? storage.Write(0, source.Size(), source)
                           : transfer.Write(storage, 0, source.Size(), source));
    }
    return {};
  });
}

Result<> Heaps::Read(std::span<Memory* const> memories, std::span<const BufferRead> reads) {
  std::vector<SpanSink> sinks;
  sinks.reserve(reads.size());
  std::vector<Transfer::Download> downloads;
  for (size_t i = 0; i < reads.size(); ++i) {
    auto& storage = static_cast<Storage&>(*memories[i]);
    SpanSink& sink = sinks.emplace_back(reads[i].data);
    if (storage.StagesRead(sink.Size())) {
      downloads.push_back({&storage, 0, sink.Size(), &sink});
    } else {
      TRY(storage.Read(0, sink.Size(), sink));
    }
  }
  return WithTransfer([&](Transfer& transfer) { return transfer.Read(downloads); });
}

Result<> Heaps::WithTransfer(const std::function<Result<>(Transfer&)>& work) {
  std::unique_ptr<Transfer> transfer;
  {
    const std::lock_guard lock(mutex_);
    for (auto& idle : idle_) {
      if (!transfer) transfer = std::move(idle);
    }
  }
  if (!transfer) transfer = std::make_unique<Transfer>(*this);
  // After a failure it may be half-recorded, so it is not kept.
  TRY(work(*transfer));
  TRY(transfer->Finish());
  const std::lock_guard lock(mutex_);
  if (const auto free = std::find(idle_.begin(), idle_.end(), nullptr); free != idle_.end())
    *free = std::move(transfer);
  return {};
}

}  // namespace tosavk::vulkan
