// How a failure of the file system is reported.
#pragma once

#include <system_error>

#include "base/result.h"
#include "tosavk/file.h"

namespace tosavk {

// `verb` is "read" or "write", and `code` an `errno` value, whose own words serve unless there is a `cause`.
inline std::unexpected<Error> FileError(std::string_view verb, const std::string& path, int code,
                                        const std::string& cause = "") {
  const std::string message =
      Format("cannot {} {:?}: {}", verb, path, cause.empty() ? std::generic_category().message(code) : cause);
  return std::unexpected(Error{ErrorCode::kExternal, message, kErrnoDomain, code});
}

}  // namespace tosavk
