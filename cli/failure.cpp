#include "cli/failure.h"

#include <ranges>

#include "tosavk/file.h"
#include "tosavk/limits.h"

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

std::string WithRemedy(const Error& error) {
  const std::string_view limit = LimitPassed(error);
  return limit.empty() ? error.message : Format("{}; raise it with --limit {}=N", error.message, limit);
}

}  // namespace

Failure::Failure(const Error& error) : status(StatusOf(error)), message(WithRemedy(error)) {}

Failure ModelFailure(const std::string& path, const Error& error) {
  if (error.external_domain == kErrnoDomain) return error;  // It names the file already.
  std::string lines;
  for (const Error& cause : Causes(error))
    lines += Format("{}{:?}: {}", lines.empty() ? "" : "\n", path, WithRemedy(cause));
  return {error.code == ErrorCode::kInvalidArgument ? Exit::kInvalidModel : StatusOf(error), lines};
}

std::vector<Error> Causes(const Error& error) {
  std::vector<Error> causes;
  for (const auto line : std::views::split(error.message, '\n'))
    causes.push_back({error.code, {line.begin(), line.end()}});
  return causes;
}

void Tell(std::string_view kind, std::string_view lines) {
  for (const auto line : std::views::split(lines, '\n'))
    fmt::print(stderr, "tosavk: {}: {}\n", kind, std::string_view(line));
}

}  // namespace tosavk::cli
