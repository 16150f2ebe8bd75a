// Bytes that the caller owns, possibly in several pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "tosavk/error.h"

namespace tosavk {

// Valid only during the call that it is given to. Its errors go back to that call's caller.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual uint64_t Size() const = 0;
  // Fills all of `out` with the bytes from `offset` on.
  virtual Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const = 0;
  // All of the bytes, if they are in memory and will never change. A reader then makes no copy.
  virtual std::shared_ptr<const std::vector<std::byte>> Share() const { return nullptr; }
};

// The same, for bytes that are written.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual uint64_t Size() const = 0;
  virtual Result<> WriteAt(uint64_t offset, std::span<const std::byte> data) = 0;
};

class SpanSource final : public ByteSource {
 public:
  explicit SpanSource(std::span<const std::byte> bytes) : bytes_(bytes) {}
  uint64_t Size() const override { return bytes_.size(); }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override {
    if (offset > Size() || out.size() > Size() - offset) {
      return std::unexpected(Error{ErrorCode::kOutOfBounds, "read past the end of the source"});
    }
    if (!out.empty()) std::memcpy(out.data(), bytes_.data() + offset, out.size());
    return {};
  }

 private:
  std::span<const std::byte> bytes_;
};

class SpanSink final : public ByteSink {
 public:
  explicit SpanSink(std::span<std::byte> bytes) : bytes_(bytes) {}
  uint64_t Size() const override { return bytes_.size(); }
  Result<> WriteAt(uint64_t offset, std::span<const std::byte> data) override {
    if (offset > Size() || data.size() > Size() - offset) {
      return std::unexpected(Error{ErrorCode::kOutOfBounds, "write past the end of the sink"});
    }
    if (!data.empty()) std::memcpy(bytes_.data() + offset, data.data(), data.size());
    return {};
  }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace tosavk
