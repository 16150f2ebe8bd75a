// How every tosavk call reports failure.
#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

namespace tosavk {

// The contract's `BackendError`, numbered as on the wire, and one code of our own.
enum class ErrorCode : uint32_t {
  kUnsupported = 1,
  kIncompatible = 2,
  kInvalidArgument = 3,
  kOutOfBounds = 4,
  kBusy = 5,
  kOutOfMemory = 6,
  kResourceLimit = 7,
  kDeadlineExpired = 8,
  kDeviceLost = 9,
  kPermissionDenied = 10,
  kExternal = 65535,
  // No Vulkan loader, driver or matching device. Only opening or listing devices gives it.
  kRuntimeUnavailable = 65536,
};

struct Error {
  ErrorCode code;
  std::string message;  // One line that names the cause.
  // Set with kExternal: who failed, and their own code.
  uint32_t external_domain = 0;
  int64_t external_code = 0;
};

template <typename T = void>
using Result = std::expected<T, Error>;

// "InvalidArgument", and so on.
std::string_view Name(ErrorCode code);

}  // namespace tosavk
