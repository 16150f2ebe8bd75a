#include "vulkan/kept_rates.h"

#include <optional>
#include <sstream>

#include "base/cache_folder.h"
#include "base/result.h"

namespace tosavk::vulkan {
namespace {

using compiler::DeviceRates;

// A change to the text, or to what is measured, needs a new number.
constexpr int kVersion = 1;

// With all their digits, so that the process which measured plans as those after it.
std::string Print(const DeviceRates& r) {
  return Format("{} {} {} {}\n", r.bytes, r.multiply_adds, r.matrix_multiply_adds, r.dispatches);
}

std::optional<DeviceRates> Parse(const std::string& text) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  DeviceRates r;
  if (in >> r.bytes >> r.multiply_adds >> r.matrix_multiply_adds >> r.dispatches) return r;
  return std::nullopt;
}

}  // namespace

Result<> ApplyKeptRates(const std::string& folder, std::string_view identity,
                        const std::function<Result<DeviceRates>()>& measure, compiler::DeviceCaps& caps) {
  const CacheFile file(folder, Format("tosavk rates {}: {:?}", kVersion, identity), kRatesSuffix,
                       "the rates");
  std::optional<Result<DeviceRates>> found = Parse(file.Read());
  // Another process may have stored them while this one waited.
  const auto fill = [&](const std::string& text) -> Result<std::string> {
    if (!(found = Parse(text))) found = measure();
    return found->transform(Print);
  };
  const bool is_kept = found || (!folder.empty() && file.Update(fill));
  const DeviceRates rates = TRY(found ? *found : measure());
  ApplyLimits(rates, caps);
  if (is_kept) ApplyCosts(rates, caps);
  return {};
}

}  // namespace tosavk::vulkan
