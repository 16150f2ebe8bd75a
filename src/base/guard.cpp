#include "base/guard.h"

#include "tosavk/file.h"

namespace tosavk {

Error ErrorOf(const std::system_error& thrown) noexcept {
  const std::error_code code = thrown.code();
  if (code == std::errc::resource_unavailable_try_again) return {ErrorCode::kResourceLimit, "out of threads"};
  Error error{ErrorCode::kExternal};
  if (const std::error_condition number = code.default_error_condition();
      number.category() == std::generic_category()) {
    error.external_domain = kErrnoDomain;
    error.external_code = number.value();
  }
  try {
    error.message = thrown.what();
  } catch (const std::bad_alloc&) {
    error.message = "system error";
  }
  return error;
}

}  // namespace tosavk
