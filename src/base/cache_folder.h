// The folder of compiled kernels, tuned choices and measured rates. They tell much about a model, so they are
// private.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/files.h"
#include "tosavk/error.h"

namespace tosavk {

inline constexpr std::string_view kKernelSuffix = ".tosavk-kernel", kTuningSuffix = ".tosavk-tuning",
                                  kRatesSuffix = ".tosavk-rates";

// Makes the folder and any above it that are missing, for their user alone.
Result<> MakeCacheFolder(const os::Path& folder);

// Removes what killed writers left, and takes the rights of others from tosavk's files. The folder may be one
// of the user's own, so it keeps its mode unless it has tosavk's name and holds nothing else.
void TidyCacheFolder(const os::Path& folder);

// Nothing if the file cannot be read or is longer than `most_bytes`.
std::optional<std::string> ReadCached(const os::Path& path, uint64_t most_bytes);

// Text in the cache folder, between a heading and a checksum. Threads and processes may share it. The heading
// also names the file, so releases with different versions in it leave each other's alone.
class CacheFile {
 public:
  // With no folder, the path is empty. `what` names the file in errors.
  CacheFile(const std::string& folder, std::string heading, std::string_view suffix, std::string_view what);

  const os::Path& path() const { return path_; }

  // Empty if the file is missing or damaged.
  std::string Read() const;
  // Makes the folder, and says whether `Update` could write there.
  Result<> Prepare() const;
  // Replaces the text with what `change` makes of it. Other updates wait meanwhile, and a reader sees the old
  // file or the new one.
  Result<> Update(const std::function<Result<std::string>(std::string text)>& change) const;

 private:
  std::unexpected<Error> CannotWrite(std::errc code) const;

  std::string heading_, what_;
  os::Path path_;
};

}  // namespace tosavk
