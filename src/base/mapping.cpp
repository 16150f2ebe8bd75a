#include "base/mapping.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/file_error.h"
#include "base/file_stamp.h"
#include "base/guard.h"

namespace tosavk {
namespace {

// A block stays in the processor's cache between its reading and its use.
constexpr size_t kBlockBytes = 256 << 10;

struct Mappings {
  std::mutex mutex;
  std::map<uintptr_t, FileSource> by_address;
};

// Never destroyed, since a model may outlive static objects.
Mappings& AllMappings() {
  static Mappings& all = *new Mappings;
  return all;
}

uintptr_t Address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

Result<std::shared_ptr<const void>> FileSource::Map() const {
  return Guard([&]() -> Result<std::shared_ptr<const void>> {
    Mappings& all = AllMappings();
    const auto mapped = TRY(OrFileError("read", state_->stamp.path, state_->file.Map(Size())));
    const void* start = mapped.get();
    // The address is forgotten before it is free again.
    const std::shared_ptr<const void> mapping(start, [&all, mapped](const void*) {
      const std::lock_guard lock(all.mutex);
      all.by_address.erase(Address(mapped.get()));
    });
    const std::lock_guard lock(all.mutex);
    all.by_address.emplace(Address(start), *this);
    return mapping;
  });
}

ConstantSource::ConstantSource(std::span<const std::byte> bytes) : bytes_(bytes) {
  Mappings& all = AllMappings();
  const std::lock_guard lock(all.mutex);
  const auto after = all.by_address.upper_bound(Address(bytes.data()));
  if (after == all.by_address.begin()) return;
  const auto& [address, file] = *std::prev(after);
  start_ = Address(bytes.data()) - address;
  if (start_ < file.Size()) file_ = file;
}

Result<> ConstantSource::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  return file_ ? file_->ReadAt(start_ + offset, out) : SpanSource(bytes_).ReadAt(offset, out);
}

Result<> ConstantSource::ForEachBlock(const std::function<bool(std::span<const std::byte>)>& take) const {
  if (!file_) {
    take(bytes_);
    return {};
  }
  std::vector<std::byte> block;
  for (uint64_t done = 0; done < Size(); done += block.size()) {
    block.resize(std::min<uint64_t>(kBlockBytes, Size() - done));
    TRY(ReadAt(done, block));
    if (!take(block)) break;
  }
  return {};
}

}  // namespace tosavk
