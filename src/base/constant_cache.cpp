#include "base/constant_cache.h"

namespace tosavk {
namespace {

// Reading fewer bytes again costs less than looking them up.
constexpr size_t kLeastHeldBytes = 1024;

auto PlaceOf(ConstantCache::Bytes constant) { return std::pair(constant.data(), constant.size()); }

}  // namespace

void ConstantCache::Add(const Blob& constant, bool is_original) {
  if (constant.bytes.size() < kLeastHeldBytes) return;
  const std::lock_guard lock(mutex_);
  entries_.try_emplace(PlaceOf(constant.bytes), constant, is_original);
}

void ConstantCache::AddOriginal(const Blob& constant) { Add(constant, /*is_original=*/true); }

Blob ConstantCache::AddDerived(Bytes source, std::vector<std::byte> bytes) {
  Blob derived = Blob::Own(std::move(bytes));
  if (Holds(source)) Add(derived, /*is_original=*/false);
  return derived;
}

bool ConstantCache::Holds(Bytes constant) const {
  const std::lock_guard lock(mutex_);
  return entries_.contains(PlaceOf(constant));
}

ConstantCache::Slot* ConstantCache::FindSlot(Bytes constant, const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(PlaceOf(constant));
  return found == entries_.end() ? nullptr : &found->second.slots[key];
}

Blob ConstantCache::Convert(Bytes constant, const std::string& key,
                            const std::function<std::vector<std::byte>()>& convert) {
  return Get(constant, key, [&] { return AddDerived(constant, convert()); });
}

std::optional<Digest> ConstantCache::GetDigest(Bytes constant) {
  return Get(constant, "digest", [&] { return DigestOfConstant(constant); });
}

std::vector<Blob> ConstantCache::Extract(std::span<const Bytes> constants) const {
  const std::lock_guard lock(mutex_);
  const auto original_bytes = [](const Entry& entry) {
    return entry.is_original ? entry.constant.bytes.size() : 0;
  };
  size_t all = 0, wanted = 0;
  for (const auto& [place, entry] : entries_) all += original_bytes(entry);
  for (const Bytes constant : constants) wanted += original_bytes(entries_.at(PlaceOf(constant)));

  std::vector<Blob> extracted;
  for (const Bytes constant : constants) {
    const Entry& entry = entries_.at(PlaceOf(constant));
    const bool copies = entry.is_original && 2 * wanted < all;
    extracted.push_back(copies ? Blob::Own({constant.begin(), constant.end()}) : entry.constant);
  }
  return extracted;
}

}  // namespace tosavk
