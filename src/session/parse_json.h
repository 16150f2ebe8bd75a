// Reading JSON that may be malformed.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/result.h"

namespace tosavk {

// Calls `use` with the parsed text. A syntax error, a missing key or a wrong type becomes an Error.
template <typename Use>
Result<> ParseJson(std::string_view text, Use use) {
  try {
    return use(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();  // "[its own code] the cause".
    return Fail(ErrorCode::kInvalidArgument, "{}", cause.substr(cause.find("] ") + 2));
  }
}

}  // namespace tosavk
