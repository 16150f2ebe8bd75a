#include "backend/tuning/store.h"

#include <dirent.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <fstream>
#include <ranges>

#include "base/cache_folder.h"
#include "base/file_error.h"
#include "base/hash.h"
#include "base/write_files.h"

namespace tosavk::backend {
namespace {

namespace fs = std::filesystem;

// After the heading comes a line for each choice, with its digest in hexadecimal, and then the checksum of
// all that. The heading also names the file, so releases that differ in this number leave each other's alone.
constexpr int kVersion = 2;
constexpr size_t kDigits = 16;
constexpr uint64_t kMostBytes = uint64_t{16} << 20;

std::string ChecksumLine(std::string_view text) { return Format("{:016x}\n", Hash(text)); }

std::unexpected<Error> CannotWrite(const fs::path& path, int code) {
  return FileError("write the tuning store", path, code);
}

}  // namespace

TuningStore::TuningStore(const std::string& folder, const DeviceDescription& device, bool fusion)
    : heading_(Format("tosavk tuning {}: {:x} {:x} {:?} {:?}{}", kVersion, device.identity.vendor_id,
                      device.identity.device_id, device.name, device.driver, fusion ? "" : " unfused")) {
  for (const std::string& feature : device.features) heading_ += " " + feature;
  heading_ += '\n';
  if (!folder.empty()) path_ = fs::path(folder) / Format("{:016x}{}", Hash(heading_), kTuningSuffix);
}

compiler::Choices TuningStore::Read() const {
  std::error_code error;
  const uint64_t size = fs::file_size(path_, error);
  if (error || size > kMostBytes) return {};
  // To its end, since another file may have taken its place by now.
  std::string file;
  std::getline(std::ifstream(path_), file, '\0');

  std::string_view text = std::string_view(file).substr(0, file.size() - ChecksumLine("").size());
  if (!text.starts_with(heading_) || !file.ends_with(ChecksumLine(text))) return {};
  text.remove_prefix(heading_.size());
  compiler::Choices choices;
  for (const auto line : std::views::split(text, '\n')) {
    uint64_t digest = 0;
    if (line.size() > kDigits && std::from_chars(line.data(), &line[kDigits], digest, 16).ec == std::errc())
      choices[digest] = std::string_view(line).substr(kDigits + 1);
  }
  return choices;
}

Result<> TuningStore::Prepare() const {
  if (path_.empty())
    return Fail(ErrorCode::kInvalidArgument,
                "tuning keeps its choices in the cache folder, and there is none");
  if (const Result<> made = MakeCacheFolder(path_.parent_path()); !made)
    return CannotWrite(path_, static_cast<int>(made.error().external_code));
  if (access(path_.parent_path().c_str(), W_OK) != 0) return CannotWrite(path_, errno);
  return {};
}

Result<> TuningStore::Add(const compiler::Choices& choices) const {
  TRY(Prepare());
  // Two tuners at once would lose each other's choices. Closing the folder, or dying, unlocks it.
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path_.parent_path().c_str()), closedir);
  if (!folder || flock(dirfd(folder.get()), LOCK_EX) != 0) return CannotWrite(path_, errno);

  compiler::Choices all = choices;
  all.merge(Read());
  std::string text = heading_;
  for (const auto& [digest, config] : all) text += Format("{:016x} {}\n", digest, config);
  text += ChecksumLine(text);
  if (text.size() > kMostBytes) return CannotWrite(path_, EFBIG);
  return WritePrivateFile(path_, text);
}

}  // namespace tosavk::backend
