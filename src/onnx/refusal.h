// How the importer gives up. It throws, so that operators can be written as expressions; nothing thrown
// leaves `import.h`.
#pragma once

#include <vector>

#include "base/result.h"

namespace tosavk::onnx {

// Of one node. The walk notes it, and goes on to find more.
struct Refusal {
  Error error;
};

// Of a whole graph: a line for each node.
struct Refusals {
  std::vector<Error> errors;
};

// Ends the import at once.
struct Abort {
  Error error;
};

template <typename... Args>
[[noreturn]] void Unsupported(fmt::format_string<Args...> format, Args&&... arguments) {
  throw Refusal{{ErrorCode::kUnsupported, VFormat(format.get(), fmt::make_format_args(arguments...))}};
}

template <typename... Args>
[[noreturn]] void Invalid(fmt::format_string<Args...> format, Args&&... arguments) {
  throw Refusal{{ErrorCode::kInvalidArgument, VFormat(format.get(), fmt::make_format_args(arguments...))}};
}

inline void Require(bool holds, std::string_view rule) {
  if (!holds) Invalid("{}", rule);
}

}  // namespace tosavk::onnx
