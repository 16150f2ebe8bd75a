// From the bytes of a .tosa file, which may be hostile, to a graph.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/constant_cache.h"
#include "tosa/graph.h"
#include "tosavk/bytes.h"
#include "tosavk/limits.h"

namespace tosavk::tosa {

// Bytes, which the pointer keeps alive.
using SharedBytes = std::shared_ptr<const std::span<const std::byte>>;

SharedBytes Share(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);
SharedBytes Share(std::vector<std::byte> bytes);

// Lends its bytes to ReadBytes, so that a load holds them once.
class SharedSource final : public ByteSource {
 public:
  uint64_t Size() const override { return bytes->size(); }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override {
    return SpanSource(*bytes).ReadAt(offset, out);
  }

  SharedBytes bytes = tosa::Share({});
  // Of the model that it comes from, or null. A load takes the digests of weights from there.
  std::shared_ptr<ConstantCache> constants;
};

// No list of inputs or outputs is longer. No submission binds more tensors, and TOSA allows an operator far
// fewer.
inline constexpr size_t kMaxNames = 4096;

// For asking before a file is copied.
Result<> CheckSize(uint64_t bytes, const ProgramLimits& limits);

// The whole file, unless it is too large.
Result<SharedBytes> ReadBytes(const ByteSource& file, const ProgramLimits& limits);

// The graph's constants point into `bytes`, which it keeps alive. Time and memory are linear in the size
// of the file. The graph must pass `Verify` before anything else looks at it.
Result<Graph> Read(SharedBytes bytes, const ProgramLimits& limits = {});

}  // namespace tosavk::tosa
