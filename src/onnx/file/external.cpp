#include "onnx/file/external.h"

#include <algorithm>
#include <filesystem>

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

Blob ReadExternal(const std::string& model_path, const std::string& location, uint64_t offset, uint64_t bytes,
                  std::vector<FileStamp>& files) {
  if (model_path.empty())
    Invalid("its data is in the file {}, so the model must be given by its path", Quote(location));
  const Result<FileSource> file = FileSource::Open(Resolve(model_path, location));
  if (!file) Invalid("{}", file.error().message);
  // The first stamp is the one that shows a change between two tensors.
  if (files.empty() || files.back().path != StampOf(*file).path) files.push_back(StampOf(*file));
  const uint64_t size = file->Size();
  if (offset > size || bytes > size - offset)
    Invalid("its data file {} has {} bytes, too few for {} at offset {}", Quote(location), size, bytes,
            offset);
  std::vector<std::byte> data = LargeBytes(bytes);
  if (const Result<> read = file->ReadAt(offset, data); !read) Invalid("{}", read.error().message);
  return Blob::Own(std::move(data));
}

}  // namespace tosavk::onnx
