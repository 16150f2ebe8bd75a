#include "base/cache_folder.h"

#include "base/file_error.h"
#include "base/hash.h"
#include "base/scratch_folder.h"
#include "base/write_files.h"

namespace tosavk {
namespace {

constexpr uint64_t kMostFileBytes = uint64_t{16} << 20;

std::string ChecksumLine(std::string_view text) { return Format("{:016x}\n", Hash(text)); }

}  // namespace

Result<> MakeCacheFolder(const os::Path& folder) {
  return OrFileError("write in", folder, MakeFolders(folder, os::kPrivateFolder, [](const os::Path&) {}));
}

void TidyCacheFolder(const os::Path& folder) {
  ScratchFolder::RemoveAbandoned(folder);
  bool is_ours = folder.filename() == "tosavk";
  for (const os::Path& path : os::List(folder)) {
    const std::string name = path.filename().string();
    if (name.contains(kKernelSuffix) || name.contains(kTuningSuffix) || name.contains(kRatesSuffix)) {
      os::MakePrivate(path);
    } else {
      is_ours &= name == "models" || ScratchFolder::HasItsName(name);  // Python keeps language models there.
    }
  }
  if (is_ours) os::MakePrivate(folder);
}

std::optional<std::string> ReadCached(const os::Path& path, uint64_t most_bytes) {
  if (!os::Is(os::Kind::kFile, os::Status(path))) return {};
  // Its size once it is open, since another file may have taken its place by now.
  const os::Expected<os::File> file = os::File::Open(path);
  const os::Expected<os::FileStatus> status = file.and_then(&os::File::Status);
  if (!status || status->size > most_bytes) return {};
  std::string text(status->size, '\0');
  for (std::span rest = std::as_writable_bytes(std::span(text)); !rest.empty();) {
    const size_t count = file->Read(rest).value_or(0);
    if (count == 0) return {};
    rest = rest.subspan(count);
  }
  return text;
}

CacheFile::CacheFile(const std::string& folder, std::string heading, std::string_view suffix,
                     std::string_view what)
    : heading_(std::move(heading) + '\n'), what_(what) {
  if (!folder.empty()) path_ = os::Path(folder) / Format("{:016x}{}", Hash(heading_), suffix);
}

std::string CacheFile::Read() const {
  const std::string file = ReadCached(path_, kMostFileBytes).value_or("");
  const std::string_view text = std::string_view(file).substr(0, file.size() - ChecksumLine("").size());
  if (!text.starts_with(heading_) || !file.ends_with(ChecksumLine(text))) return {};
  return std::string(text.substr(heading_.size()));
}

Result<> CacheFile::Prepare() const {
  if (const Result<> made = MakeCacheFolder(path_.parent_path()); !made)
    return CannotWrite(static_cast<std::errc>(made.error().external_code));
  return OrFileError("write " + what_, path_, os::CheckWritable(path_.parent_path()));
}

Result<> CacheFile::Update(const std::function<Result<std::string>(std::string text)>& change) const {
  TRY(Prepare());
  const auto lock = TRY(OrFileError("write " + what_, path_, os::LockFolder(path_.parent_path())));
  std::string text = heading_ + TRY(change(Read()));
  text += ChecksumLine(text);
  if (text.size() > kMostFileBytes) return CannotWrite(std::errc::file_too_large);
  return WritePrivateFile(path_, text);
}

std::unexpected<Error> CacheFile::CannotWrite(std::errc code) const {
  return FileError("write " + what_, path_, code);
}

}  // namespace tosavk
