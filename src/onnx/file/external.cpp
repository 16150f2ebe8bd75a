#include "onnx/file/external.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/large_bytes.h"
#include "onnx/refusal.h"

namespace tosavk::onnx {
namespace {

namespace fs = std::filesystem;

bool IsBelow(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

fs::path Resolve(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.contains('\0') || relative.empty() || relative.is_absolute() || *relative.begin() == "..")
    Invalid("its data file {} is outside the model's folder", Quote(location));
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) Invalid("cannot read its data file {}: {}", Quote(location), error.message());
  // A download cache links both the model and its data into one other folder.
  if (!IsBelow(file, folder) && !IsBelow(file, fs::canonical(model, error).parent_path()))
    Invalid("its data file {} links to outside the model's folder", Quote(location));
  if (!fs::is_regular_file(file, error)) Invalid("its data file {} is not a regular file", Quote(location));
  return file;
}

}  // namespace

Blob ReadExternal(const std::string& model_path, const std::string& location, uint64_t offset,
                  uint64_t bytes) {
  if (model_path.empty())
    Invalid("its data is in the file {}, so the model must be given by its path", Quote(location));
  const fs::path path = Resolve(model_path, location);
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (offset > size || bytes > size - offset)
    Invalid("its data file {} has {} bytes, too few for {} at offset {}", Quote(location), size, bytes,
            offset);
  std::vector<std::byte> data = LargeBytes(bytes);
  std::ifstream stream(path, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(offset));
  if (!stream.read(reinterpret_cast<char*>(data.data()), static_cast<std::streamsize>(bytes)))
    Invalid("cannot read its data file {}", Quote(location));
  return Blob::Own(std::move(data));
}

}  // namespace tosavk::onnx
