// How a failure of the file system is reported.
#pragma once

#include "base/os/files.h"
#include "base/result.h"
#include "tosavk/file.h"

namespace tosavk {

// `verb` is "read" or "write". The code's own words serve unless there is a `cause`.
inline std::unexpected<Error> FileError(std::string_view verb, const os::Path& path, std::errc code,
                                        std::string cause = "") {
  if (cause.empty())
    cause = code == os::kInUse ? "another program has it open" : std::make_error_code(code).message();
  return std::unexpected(Error{ErrorCode::kExternal, Format("cannot {} {:?}: {}", verb, path.string(), cause),
                               kErrnoDomain, static_cast<int>(code)});
}

template <typename T>
Result<T> OrFileError(std::string_view verb, const auto& path, os::Expected<T> done) {
  return std::move(done).transform_error([&](std::errc code) { return FileError(verb, path, code).error(); });
}

}  // namespace tosavk
