// What the fuzz targets share.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>

#include "tosa/reader.h"

namespace tosavk::fuzz {

[[noreturn]] inline void Found(const std::string& fault) {
  std::fprintf(stderr, "FAULT: %s\n", fault.c_str());
  std::abort();
}

inline Result<tosa::Graph> ReadFile(std::span<const uint8_t> file) {
  const auto bytes = std::as_bytes(file);
  return tosa::Read(std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end()));
}

}  // namespace tosavk::fuzz
