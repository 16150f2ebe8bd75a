// What the fuzz targets share.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <utility>

#include "tosa/reader.h"

namespace tosavk::fuzz {

[[noreturn]] inline void Found(const std::string& fault) {
  std::fprintf(stderr, "FAULT: %s\n", fault.c_str());
  std::abort();
}

// Reads an input as a series of decisions.
class Choices {
 public:
  explicit Choices(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }

  // From 0 to `count` - 1, and 0 once the bytes have run out.
  int Below(int64_t count) {
    return empty() ? 0 : static_cast<int>(std::exchange(bytes_, bytes_.subspan(1))[0] % count);
  }

 private:
  std::span<const uint8_t> bytes_;
};

inline Result<tosa::Graph> ReadFile(std::span<const uint8_t> file) {
  const auto bytes = std::as_bytes(file);
  return tosa::Read(tosa::Share({bytes.begin(), bytes.end()}));
}

}  // namespace tosavk::fuzz
