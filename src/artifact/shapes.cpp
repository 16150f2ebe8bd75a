#include "artifact/shapes.h"

#include "base/result.h"

namespace tosavk::artifact {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;

// Names and causes are shown to people, and each guard keeps a copy of its cause.
std::string Printable(const std::string& text) {
  constexpr size_t kLongest = 256;
  std::string shown = text.substr(0, kLongest);
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return shown;
}

bool Holds(const Size& size, ShapeEnv::Relation relation) {
  switch (relation) {
    case ShapeEnv::Relation::kZero: return size == 0;
    case ShapeEnv::Relation::kNotZero: return size != 0;
    case ShapeEnv::Relation::kNotNegative: return size >= 0;
  }
  return false;
}

}  // namespace

Result<Size> SizeOf(const Polynomial& polynomial, std::span<const Size> atoms) {
  Size sum;
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    Size term = coefficient;
    for (const Polynomial::Variable atom : monomial) {
      if (atom >= atoms.size()) return Fail(kInvalid, "a size uses atom {} before it is defined", atom);
      term *= atoms[atom];
    }
    sum += term;
    // Sizes saturate, after which they are no longer what their expressions say.
    for (const int64_t value : {term.Unguarded(), sum.Unguarded()}) {
      if (value == INT64_MAX || value == INT64_MIN) return Fail(ErrorCode::kUnsupported, "a size overflows");
    }
  }
  return sum;
}

Result<Sizes> Replay(const ShapeEnv::Listing& listing, ShapeEnv& env) {
  const Sizes known = env.Dimensions();
  Sizes atoms;
  for (size_t dimension = 0; const auto& [dividend, divisor, name, value] : listing.atoms) {
    if (divisor == 0) {
      atoms.push_back(dimension < known.size() ? known[dimension] : env.AddDimension(Printable(name), value));
      ++dimension;
      continue;
    }
    const Size by = TRY(SizeOf(divisor, atoms));
    if (by.Unguarded() <= 0) return Fail(kInvalid, "a size is divided by {}", by);
    atoms.push_back(FloorDiv(TRY(SizeOf(dividend, atoms)), by));
  }
  for (const auto& [polynomial, relation, cause] : listing.guards) {
    env.SetCause(Printable(cause));
    if (!Holds(TRY(SizeOf(polynomial, atoms)), relation))
      return Fail(kInvalid, "a guard does not hold for the shapes at hand");
  }
  env.SetCause("");
  return atoms;
}

}  // namespace tosavk::artifact
