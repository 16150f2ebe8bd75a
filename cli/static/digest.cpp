// Stands in for base/digest.cpp, whose library is only shared. A guest compiles nothing, so it takes digests
// only of the few stages of its one model, and can simply number them.
#include "base/digest.h"

#include <map>
#include <mutex>
#include <string>

namespace tosavk {

Digest DigestOf(std::string_view bytes) {
  static std::mutex mutex;
  static std::map<std::string, uint64_t> numbers;
  const std::lock_guard lock(mutex);
  return {numbers.try_emplace(std::string(bytes), numbers.size()).first->second, 0};
}

std::optional<Digest> DigestOfConstant(std::span<const std::byte> /*bytes*/) { return std::nullopt; }

}  // namespace tosavk
