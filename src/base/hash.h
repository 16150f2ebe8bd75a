// A hash that is the same in every build, for naming files and finding damage. It stops no attacker.
#pragma once

#include <cstdint>
#include <string_view>

namespace tosavk {

// FNV-1a.
inline uint64_t Hash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace tosavk
