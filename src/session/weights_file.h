// The safetensors file beside a split model.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "tosa/weights.h"
#include "tosavk/file.h"
#include "tosavk/model.h"

namespace tosavk {

inline constexpr const char* kWeightsSuffix = ".safetensors";

// Of bytes in memory.
uint32_t Crc32(std::span<const std::byte> bytes);
// Of bytes that may lie in a mapped file.
Result<uint32_t> ReadCrc32(std::span<const std::byte> bytes);

// Whether it has the mark that `WeightsHeader` gives, of any version.
bool IsOwnWeights(const FileSource& file);

// All that comes before the bytes of `tensors`, which follow in order.
std::string WeightsHeader(std::span<const TensorInfo> tensors);

struct MappedWeights {
  tosa::Weights weights;
  std::shared_ptr<const void> mapping;
  FileSource file;
};

// Fails unless the file has each of `tensors` with its type, shape and checksum. The file may be hostile.
Result<MappedWeights> MapWeights(const std::string& path, std::span<const TensorInfo> tensors,
                                 std::span<const uint32_t> checksums);

}  // namespace tosavk
