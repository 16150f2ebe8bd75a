// Reading constants that may lie in a mapped file.
//
// A mapping gives a large constant an address, and takes no memory. But if another program shortens the file,
// touching that address ends the process, and if it rewrites the file, the bytes change with no notice. So
// whatever looks at the values of a large constant does so through this, which reads the file instead.
#pragma once

#include <functional>
#include <optional>

#include "tosavk/file.h"

namespace tosavk {

// Bytes in memory, or in what `FileSource::Map` gave. Those fail to be read once their file has changed.
class ConstantSource final : public ByteSource {
 public:
  explicit ConstantSource(std::span<const std::byte> bytes);

  uint64_t Size() const override { return bytes_.size(); }
  Result<> ReadAt(uint64_t offset, std::span<std::byte> out) const override;
  bool IsMapped() const { return file_.has_value(); }

  // In order, while `take` gives true. No block ends inside an element.
  Result<> ForEachBlock(const std::function<bool(std::span<const std::byte>)>& take) const;

 private:
  std::span<const std::byte> bytes_;
  std::optional<FileSource> file_;
  uint64_t start_ = 0;  // In the file.
};

}  // namespace tosavk
