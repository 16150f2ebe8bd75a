// How a command ends.
#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "base/result.h"

namespace tosavk::cli {

enum class Exit : uint8_t {
  kDone = 0,
  kDiffers = 1,
  kWrongCall = 2,
  kInvalidModel = 3,
  kUnsupported = 4,
  kNoDevice = 5,
};

struct Failure {
  Failure(Exit exit_status, std::string lines) : status(exit_status), message(std::move(lines)) {}
  // Implicit, so that TRY passes the library's errors on. A bad argument is taken to be the caller's.
  Failure(const Error& error);

  Exit status;
  std::string message;  // A line for each cause.
};

template <typename T = void>
using Outcome = std::expected<T, Failure>;

// One for each line of the message.
std::vector<Error> Causes(const Error& error);

// For an error from reading or loading a model, where a bad argument is the model.
Failure ModelFailure(const std::string& path, const Error& error);

template <typename T>
Outcome<T> BlameModel(const std::string& path, Result<T> result) {
  if (!result) return std::unexpected(ModelFailure(path, result.error()));
  return Outcome<T>(std::move(result));
}

template <typename... Args>
std::unexpected<Failure> WrongCall(fmt::format_string<Args...> format, Args&&... arguments) {
  return std::unexpected(Failure(Exit::kWrongCall, Format(format, std::forward<Args>(arguments)...)));
}

// Writes "tosavk: KIND: LINE" to standard error for each line.
void Tell(std::string_view kind, std::string_view lines);

}  // namespace tosavk::cli
