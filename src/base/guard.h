// Where exceptions stop: every public call goes through this.
#pragma once

#include <expected>
#include <new>
#include <system_error>
#include <type_traits>

#include "tosavk/error.h"

namespace tosavk {

// What a thread that could not start throws, or the caller's own source or sink.
Error ErrorOf(const std::system_error& thrown) noexcept;

// The messages are short enough for a string to hold without allocating.
template <typename F>
std::invoke_result_t<F> Guard(F&& call) noexcept {
  using Failure = typename std::invoke_result_t<F>::error_type;
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return std::unexpected(Failure{Error{ErrorCode::kOutOfMemory, "out of memory"}});
  } catch (const std::system_error& thrown) {
    return std::unexpected(Failure{ErrorOf(thrown)});
  } catch (...) {  // From the caller's own source, sink or callback.
    return std::unexpected(Failure{Error{ErrorCode::kExternal, "C++ exception"}});
  }
}

}  // namespace tosavk
