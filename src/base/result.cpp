#include "base/result.h"

#include <fmt/format.h>

namespace tosavk {

std::string VFormat(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

std::string Quote(std::string_view text) {
  constexpr size_t kLongest = 120;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string_view Name(ErrorCode code) {
  switch (code) {
    case ErrorCode::kUnsupported: return "Unsupported";
    case ErrorCode::kIncompatible: return "Incompatible";
    case ErrorCode::kInvalidArgument: return "InvalidArgument";
    case ErrorCode::kOutOfBounds: return "OutOfBounds";
    case ErrorCode::kBusy: return "Busy";
    case ErrorCode::kOutOfMemory: return "OutOfMemory";
    case ErrorCode::kResourceLimit: return "ResourceLimit";
    case ErrorCode::kDeadlineExpired: return "DeadlineExpired";
    case ErrorCode::kDeviceLost: return "DeviceLost";
    case ErrorCode::kPermissionDenied: return "PermissionDenied";
    case ErrorCode::kExternal: return "External";
    case ErrorCode::kRuntimeUnavailable: return "RuntimeUnavailable";
  }
  return "Unknown";
}

}  // namespace tosavk
