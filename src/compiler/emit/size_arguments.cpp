#include "compiler/emit/size_arguments.h"

#include <algorithm>
#include <bit>

#include "base/result.h"

namespace tosavk::compiler {
namespace {

// Once only so many places are left, they are kept for the atoms from which the kernel can compute any size.
constexpr size_t kPlacesForAtoms = 5;

}  // namespace

uint32_t SizeArgument::Evaluate(const SizeValues& values) const {
  if (form == Form::kValue) return static_cast<uint32_t>(values(size));
  const auto divisor = static_cast<uint64_t>(std::clamp<int64_t>(values(size), 1, INT32_MAX));
  const uint64_t power = std::bit_ceil(divisor);
  return static_cast<uint32_t>(form == Form::kShift ? std::countr_zero(power)
                                                    : ((power - divisor) << 32) / divisor + 1);
}

size_t SizeArguments::PlaceOf(const SizeArgument& argument) const {
  const auto is_equal = [&](const SizeArgument& other) {
    return other.form == argument.form && Same(other.size, argument.size);
  };
  return std::ranges::find_if(list_, is_equal) - list_.begin();
}

bool SizeArguments::HasRoomFor(const SizeArgument& argument, size_t places) const {
  return PlaceOf(argument) < list_.size() || list_.size() + places + kPlacesForAtoms <= room_;
}

std::string SizeArguments::Pass(const SizeArgument& argument) {
  const size_t place = PlaceOf(argument);
  if (place == list_.size()) list_.push_back(argument);
  return Format("OFFSET({})", first_ + place);
}

std::string SizeArguments::Print(const Size& size) {
  if (size.IsFixed()) return Format("{}u", static_cast<uint32_t>(size.Pin()));
  if (HasRoomFor({size}, 1)) return Pass({size});
  const std::string spelled = ShapeEnv::Spell(size, [&](const Size& atom) { return Pass({atom}); }, "u");
  // An atom has a place now. It must read the same each time, since the bounds proof compares tests as text.
  return HasRoomFor({size}, 1) ? Pass({size}) : "(" + spelled + ")";
}

std::string SizeArguments::Divide(const std::string& dividend, const Size& most, const Size& divisor) {
  using enum SizeArgument::Form;
  if (divisor.IsFixed() || !HasRoomFor({divisor, kMultiplier}, 2) || most > INT32_MAX || divisor > INT32_MAX)
    return Format("{} / {}", dividend, Print(divisor));
  const std::string multiplier = Pass({divisor, kMultiplier});
  return Format("divide_by({}, {}, {})", dividend, multiplier, Pass({divisor, kShift}));
}

}  // namespace tosavk::compiler
