// Making and passing on errors.
#pragma once

#include <fmt/base.h>

#include <string>
#include <utility>

#include "tosavk/error.h"

namespace tosavk {

std::string VFormat(fmt::string_view format, fmt::format_args arguments);

// fmt::format without the weight of <fmt/format.h> in every file.
template <typename... Args>
std::string Format(fmt::format_string<Args...> format, Args&&... arguments) {
  return VFormat(format.get(), fmt::make_format_args(arguments...));
}

template <typename... Args>
std::unexpected<Error> Fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... arguments) {
  return std::unexpected(Error{code, VFormat(format.get(), fmt::make_format_args(arguments...))});
}

// Text from a model, made fit for a one-line message: quoted, escaped and cut short.
std::string Quote(std::string_view text);

}  // namespace tosavk

// Gives the value of a Result, or returns its error from the calling function.
#define TRY(...)                                                            \
  ({                                                                        \
    auto&& try_result = (__VA_ARGS__);                                      \
    if (!try_result) return std::unexpected(std::move(try_result).error()); \
    *std::move(try_result);                                                 \
  })
