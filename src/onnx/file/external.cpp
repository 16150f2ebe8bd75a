#include "onnx/file/external.h"

#include <algorithm>
#include <filesystem>

#include "base/large_bytes.h"
#include "onnx/refusal.h"
#include "tosa/foreign.h"

namespace tosavk::onnx {
namespace {

namespace fs = std::filesystem;

bool IsBelow(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

// The folder of the model's path, and then that of each link on the way to its file.
std::vector<fs::path> FoldersOf(const fs::path& model) {
  constexpr size_t kMostLinks = 40;
  std::vector<fs::path> folders;
  std::error_code error;
  for (fs::path step = fs::absolute(model, error); !error && folders.size() <= kMostLinks;) {
    folders.push_back(fs::canonical(step.parent_path(), error));
    step = folders.back() / fs::read_symlink(step, error);
  }
  return folders;
}

// The Hub's cache links a model and its data into REPOSITORY/blobs, and from there perhaps on to the folders
// of a store that all repositories share.
bool IsInSharedStore(const fs::path& file, const fs::path& folder) {
  return folder.filename() == "blobs" &&
         file.parent_path().parent_path() == folder.parent_path().parent_path() / "blobs";
}

fs::path Resolve(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.contains('\0') || relative.empty() || relative.is_absolute() || *relative.begin() == "..")
    Invalid("its data file {} is outside the model's folder", Quote(location));
  const std::vector<fs::path> folders = FoldersOf(model);
  std::error_code error;
  fs::path file;
  for (const fs::path& folder : folders) {
    file = fs::canonical(folder / relative, error);
    if (error != std::errc::no_such_file_or_directory) break;
  }
  if (error) Invalid("cannot read its data file {}: {}", Quote(location), error.message());
  const auto holds = [&](const fs::path& folder) {
    return IsBelow(file, folder) || IsInSharedStore(file, folder);
  };
  if (std::ranges::none_of(folders, holds))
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
  if (const Result<> real = tosa::RefuseLfsPointer(*file); !real)
    Invalid("its data file {}: {}", Quote(location), real.error().message);
  const uint64_t size = file->Size();
  if (offset > size || bytes > size - offset)
    Invalid("its data file {} has {} bytes, too few for {} at offset {}", Quote(location), size, bytes,
            offset);
  std::vector<std::byte> data = LargeBytes(bytes);
  if (const Result<> read = file->ReadAt(offset, data); !read) Invalid("{}", read.error().message);
  return Blob::Own(std::move(data));
}

}  // namespace tosavk::onnx
