// Where exceptions stop: every public call goes through this.
#pragma once

#include <expected>
#include <new>
#include <system_error>
#include <type_traits>

#include "tosavk/error.h"

namespace tosavk {

// The messages are short enough for a string to hold without allocating.
template <typename F>
std::invoke_result_t<F> Guard(F&& call) noexcept {
  using Failure = typename std::invoke_result_t<F>::error_type;
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return std::unexpected(Failure{Error{ErrorCode::kOutOfMemory, "out of memory"}});
  } catch (const std::system_error&) {
    return std::unexpected(Failure{Error{ErrorCode::kResourceLimit, "out of threads"}});
  } catch (...) {  // From the caller's own source, sink or callback.
    return std::unexpected(Failure{Error{ErrorCode::kExternal, "C++ exception"}});
  }
}

}  // namespace tosavk
