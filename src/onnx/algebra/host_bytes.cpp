#include "onnx/algebra/host_bytes.h"

#include "base/large_bytes.h"
#include "base/mapping.h"
#include "onnx/algebra/builder.h"
#include "onnx/file/external.h"

namespace tosavk::onnx {

std::span<const std::byte> HostBytes(Value x) {
  const std::span<const std::byte> data = x.state().data.bytes;
  if (data.size() < kLeastMappedBytes) return data;
  const ConstantSource source(data);
  if (!source.IsMapped()) return data;
  const auto read_all = [&] {
    std::vector<std::byte> bytes = LargeBytes(source.Size());
    if (const Result<> read = source.ReadAt(0, bytes); !read) throw Abort{read.error()};
    return bytes;
  };
  return x.builder().cache().Convert(data, "read", read_all).bytes;
}

}  // namespace tosavk::onnx
