#include "vulkan/cache.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "base/cache_folder.h"
#include "base/hash.h"
#include "base/result.h"
#include "base/write_files.h"

namespace tosavk::vulkan {
namespace {

// Releases share a folder, so a change to an entry's layout or meaning needs a new number.
constexpr uint64_t kVersion = 1;

// Followed by the key, the SPIR-V and the pipeline's data.
struct Header {
  uint64_t checksum;  // Of all that comes after it.
  uint64_t version, key_bytes, spirv_words;
};

// It finds damage; whoever can write to the folder is trusted.
uint64_t Checksum(std::string_view file) { return Hash(file.substr(sizeof(Header::checksum))); }

os::Path PathOf(const std::string& folder, std::string_view key) {
  return os::Path(folder) / Format("{:016x}{}", Hash(key), kKernelSuffix);
}

template <typename T>
std::string_view Text(const std::vector<T>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)};
}

template <typename T>
std::vector<T> Items(std::string_view text) {
  std::vector<T> items(text.size() / sizeof(T));
  std::ranges::copy(text, reinterpret_cast<char*>(items.data()));
  return items;
}

}  // namespace

std::optional<CachedKernel> KernelCache::Find(std::string_view key) const {
  const os::Path path = PathOf(folder_, key);
  const std::string file = ReadCached(path, max_bytes_).value_or("");
  if (file.size() < sizeof(Header)) return std::nullopt;

  Header header;
  std::memcpy(&header, file.data(), sizeof header);
  std::string_view rest = std::string_view(file).substr(sizeof header);
  if (header.version != kVersion || header.checksum != Checksum(file)) return std::nullopt;
  if (header.key_bytes != key.size() || !rest.starts_with(key)) return std::nullopt;
  rest.remove_prefix(key.size());
  if (header.spirv_words > rest.size() / 4) return std::nullopt;

  os::Touch(path);
  return CachedKernel{Items<uint32_t>(rest.substr(0, header.spirv_words * 4)),
                      Items<std::byte>(rest.substr(header.spirv_words * 4))};
}

void KernelCache::Store(std::string_view key, const CachedKernel& kernel) const {
  Header header{.version = kVersion, .key_bytes = key.size(), .spirv_words = kernel.spirv.size()};
  std::string file(reinterpret_cast<const char*>(&header), sizeof header);
  file.append(key).append(Text(kernel.spirv)).append(Text(kernel.pipeline));
  header.checksum = Checksum(file);
  std::memcpy(file.data(), &header, sizeof header);
  if (MakeCacheFolder(folder_)) (void)WritePrivateFile(PathOf(folder_, key), file);
  stored_ += file.size();
}

void KernelCache::Trim() const {
  if (stored_ < next_trim_) return;
  next_trim_ = stored_ + max_bytes_ / 16;
  struct Entry {
    int64_t used;
    uint64_t bytes;
    os::Path path;
  };
  std::vector<Entry> entries;
  for (const os::Path& path : os::List(folder_)) {
    if (!path.filename().string().contains(kKernelSuffix)) continue;
    if (const auto status = os::Status(path); Is(os::Kind::kFile, status))
      entries.push_back({status->last_write, status->size, path});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes_) (void)os::Remove(entry.path);
  }
}

}  // namespace tosavk::vulkan
