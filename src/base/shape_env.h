// The dynamic dimensions of one import and compilation, the expressions over them, and the guards that say
// which shapes the result serves. See base/size.h.
//
// An expression is a polynomial over *atoms*: dimensions, and floor quotients of earlier expressions. Equal
// polynomials are one object. Where a guard says that two expressions are equal, one atom is rewritten in
// terms of the others, so that from then on they are the same expression.
//
// One thread uses it, and its sizes, until the plan is made. After that, any thread may call `Bind` and the
// other const methods, but nothing may compute with its sizes any more.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/polynomial.h"
#include "base/size.h"

namespace tosavk {

struct SizeExpression {
  ShapeEnv* env;
  Polynomial polynomial;  // Not constant.
  uint32_t number;        // From 1.
  // What it simplifies to, as of so many rewritten atoms. Null if that is a constant.
  mutable const SizeExpression* simplified = this;
  mutable size_t rewrites = 0;
  mutable std::optional<std::pair<int64_t, int64_t>> bounds{};
};

// The sizes of one ShapeEnv, for other shapes of its class.
class SizeValues {
 public:
  // Gives the greatest integer if it overflows.
  int64_t operator()(const Size& size) const;
  std::vector<int64_t> operator()(std::span<const Size> sizes) const;

 private:
  friend class ShapeEnv;
  std::optional<int64_t> Evaluate(const Polynomial& polynomial) const;

  std::vector<int64_t> atoms_;
};

class ShapeEnv {
 public:
  ShapeEnv() = default;
  ShapeEnv(const ShapeEnv&) = delete;

  // A dimension whose class is the range that `value` lies in: 0; 1; 2 to 8; and from there, each four times
  // as large. The first two are fixed sizes. `name` is for people.
  Size AddDimension(std::string name, int64_t value);

  // Who is asking, for the guards that follow.
  void SetCause(std::string cause) { cause_ = std::move(cause); }
  // Puts to use the equalities that guards have recorded. Says whether any expression changed.
  bool Unify();
  // Whether some dimension can still vary.
  bool IsSymbolic();

  // `dimensions` are in the order in which they were added. None if they are outside the class.
  std::optional<SizeValues> Bind(std::span<const int64_t> dimensions) const;
  // For the shapes at hand.
  SizeValues Values() const;

  // `size` as a sum of products of its atoms, which `name` is given as sizes. `suffix` follows each number.
  static std::string Spell(const Size& size, const std::function<std::string(const Size&)>& name,
                           std::string_view suffix);

  struct Description {
    struct Dimension {
      std::string symbol, name;  // "s0", and as it was added.
      int64_t least, most;
      std::string equals;  // An expression of others, or a number, if a guard has said so...
      std::string cause;   // ...and who asked.
    };
    struct Guard {
      std::string condition, cause;
    };
    std::vector<Dimension> dimensions;
    std::vector<Guard> guards;
  };
  Description Describe();

  // The class as plain data, for another process. A polynomial's variables are indices into `atoms`.
  enum class Relation : uint8_t { kZero, kNotZero, kNotNegative };
  struct Guard {
    Polynomial polynomial;
    Relation relation;
    std::string cause;
  };
  struct Listing {
    struct Atom {
      Polynomial dividend, divisor;  // With a divisor of zero it is the next dimension...
      std::string name;              // ...which has a name, and a value at hand.
      int64_t value = 0;
    };
    std::vector<Atom> atoms;
    std::vector<Guard> guards;
  };
  Listing List() const;
  // Over the atoms of a later listing.
  Polynomial PolynomialOf(const Size& size);
  // In the order in which they were added.
  Sizes Dimensions();

  // For expressions that may be hostile. Past one of these, whatever computes with a size throws `OverLimit`.
  struct Limits {
    size_t atoms = SIZE_MAX, terms = SIZE_MAX;
    std::optional<std::chrono::steady_clock::time_point> deadline{};
  };
  enum class OverLimit : uint8_t { kAtoms, kTerms, kDeadline };
  void SetLimits(const Limits& limits) { limits_ = limits; }
  // Of all the polynomials that it has kept. Its memory follows this.
  size_t terms() const { return terms_; }

 private:
  friend class Size;
  friend std::pair<Size, Size> DivideTerms(const Size& a, const Size& b);
  friend Size Gcd(const Size& a, const Size& b);

  using AtomId = Polynomial::Variable;
  struct Atom {
    std::optional<size_t> dimension;  // Else it is the floor of this quotient.
    Polynomial dividend, divisor;
    int64_t value, typical, least, most;
    std::optional<Polynomial> rewritten{};
    std::string cause{};  // Of that.
  };
  struct Dimension {
    std::string name;
    AtomId atom;
  };

  // Before each step whose time the size of a polynomial bounds, with the terms that the step keeps.
  void Spend(size_t terms = 0) const;
  // None if the expression would be too large.
  std::optional<Size> Apply(Size::Operator op, const Size& a, const Size& b, int64_t value);
  std::pair<Size, Size> DivideTerms(const Size& a, const Size& b);
  Size CommonDivisorOf(const Size& a, const Size& b);
  Size Simplify(const Size& size);
  void AddGuard(const Size& size, Relation relation);
  void Pin(const Size& size);
  std::pair<int64_t, int64_t> BoundsOf(const SizeExpression& expression) const;
  int64_t TypicalOf(const SizeExpression& expression) const;
  std::string Print(const Polynomial& polynomial) const;

  Size SizeOf(const Polynomial& polynomial);
  const SizeExpression* Intern(const Polynomial& polynomial);
  Polynomial Floor(const Polynomial& dividend, const Polynomial& divisor);
  Polynomial Rewrite(const Polynomial& polynomial);
  Polynomial Rewrite(AtomId atom);
  bool Solve(const Guard& equality);
  bool DependsOn(const Polynomial& polynomial, AtomId atom) const;
  std::pair<int64_t, int64_t> BoundsOf(const Polynomial& polynomial) const;
  std::optional<int64_t> Evaluate(const Polynomial& polynomial, int64_t Atom::* field) const;

  std::vector<Dimension> dimensions_;
  std::deque<Atom> atoms_;  // Each after those that it is made of.
  std::map<std::pair<Polynomial, Polynomial>, AtomId> quotients_;
  std::map<Polynomial, SizeExpression> expressions_;
  std::vector<Guard> guards_;
  std::set<std::pair<Size::Id, Relation>> guarded_;
  size_t unified_ = 0;  // The guards that `Unify` has seen.
  size_t rewrites_ = 0;
  std::string cause_;
  Limits limits_;
  mutable size_t terms_ = 0;

  // These last until the next rewrite.
  std::map<AtomId, Polynomial> simplified_;
  std::map<std::tuple<Size::Operator, Size::Id, Size::Id>, Size> results_;
  std::map<std::pair<Size::Id, Size::Id>, std::pair<Size, Size>> divisions_;
};

}  // namespace tosavk
