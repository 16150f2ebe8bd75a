#include "onnx/file/external.h"

#include <algorithm>

#include "base/large_bytes.h"
#include "onnx/refusal.h"
#include "tosa/foreign.h"

namespace tosavk::onnx {
namespace {

template <typename T>
T OrInvalid(Result<T> result) {
  if (!result) Invalid("{}", result.error().message);
  return *std::move(result);
}

bool IsBelow(const os::Path& file, const os::Path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

// The folder of the model's path, and then that of each link on the way to its file.
std::vector<os::Path> FoldersOf(const os::Path& model) {
  constexpr size_t kMostLinks = 40;
  std::vector<os::Path> folders;
  for (os::Expected<os::Path> step = os::Absolute(model); step && folders.size() <= kMostLinks;) {
    folders.push_back(os::Canonical(step->parent_path()).value_or(""));
    step = os::ReadLink(*step).transform([&](const os::Path& target) { return folders.back() / target; });
  }
  return folders;
}

// The Hub's cache links a model and its data into REPOSITORY/blobs, and from there perhaps on to the folders
// of a store that all repositories share.
bool IsInSharedStore(const os::Path& file, const os::Path& folder) {
  return folder.filename() == "blobs" &&
         file.parent_path().parent_path() == folder.parent_path().parent_path() / "blobs";
}

os::Path Resolve(const os::Path& model, const std::string& location) {
  const os::Path relative = os::Path(location).lexically_normal();
  if (location.contains('\0') || relative.empty() || relative.has_root_path() || *relative.begin() == "..")
    Invalid("its data file {} is outside the model's folder", Quote(location));
  const std::vector<os::Path> folders = FoldersOf(model);
  os::Expected<os::Path> found;
  for (const os::Path& folder : folders) {
    found = os::Status(folder / relative).and_then([&](auto) { return os::Canonical(folder / relative); });
    if (found || found.error() != std::errc::no_such_file_or_directory) break;
  }
  if (!found)
    Invalid("cannot read its data file {}: {}", Quote(location),
            std::make_error_code(found.error()).message());
  const os::Path& file = *found;
  const auto holds = [&](const os::Path& folder) {
    return IsBelow(file, folder) || IsInSharedStore(file, folder);
  };
  if (std::ranges::none_of(folders, holds))
    Invalid("its data file {} links to outside the model's folder", Quote(location));
  if (!Is(os::Kind::kFile, os::Status(file)))
    Invalid("its data file {} is not a regular file", Quote(location));
  return file;
}

}  // namespace

Blob DataFiles::Read(const std::string& location, uint64_t offset, uint64_t bytes, bool may_map) {
  if (model_path_.empty())
    Invalid("its data is in the file {}, so the model must be given by its path", Quote(location));
  if (!file_ || location != location_) {
    file_.emplace(OrInvalid(FileSource::Open(Resolve(model_path_, location).string())));
    location_ = location;
    mapping_ = nullptr;
    stamps_.push_back(StampOf(*file_));
    if (const Result<> real = tosa::RefuseLfsPointer(*file_); !real)
      Invalid("its data file {}: {}", Quote(location), real.error().message);
  }
  const uint64_t size = file_->Size();
  if (offset > size || bytes > size - offset)
    Invalid("its data file {} has {} bytes, too few for {} at offset {}", Quote(location), size, bytes,
            offset);
  if (maps_ && may_map && bytes >= kLeastMappedBytes) {
    if (!mapping_) mapping_ = OrInvalid(file_->Map());
    return {{static_cast<const std::byte*>(mapping_.get()) + offset, bytes}, mapping_};
  }
  std::vector<std::byte> data = LargeBytes(bytes);
  OrInvalid(file_->ReadAt(offset, data));
  return Blob::Own(std::move(data));
}

}  // namespace tosavk::onnx
