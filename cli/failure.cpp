#include "cli/failure.h"

#include "tosavk/file.h"

namespace tosavk::cli {
namespace {

Exit StatusOf(const Error& error) {
  switch (error.code) {
    case ErrorCode::kInvalidArgument:
    case ErrorCode::kIncompatible:
    case ErrorCode::kOutOfBounds: return Exit::kWrongCall;
    case ErrorCode::kUnsupported:
    case ErrorCode::kResourceLimit:
    case ErrorCode::kOutOfMemory:
    case ErrorCode::kDeadlineExpired: return Exit::kUnsupported;
    default: return error.external_domain == kErrnoDomain ? Exit::kWrongCall : Exit::kNoDevice;
  }
}

}  // namespace

Failure::Failure(const Error& error) : status(StatusOf(error)), message(error.message) {}

Failure ModelFailure(const std::string& path, const Error& error) {
  return {error.code == ErrorCode::kInvalidArgument ? Exit::kInvalidModel : StatusOf(error),
          Format("{:?}: {}", path, error.message)};
}

void Tell(std::string_view kind, std::string_view lines) {
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = lines.find('\n', start);
    fmt::print(stderr, "tosavk: {}: {}\n", kind, lines.substr(start, end - start));
  }
}

}  // namespace tosavk::cli
