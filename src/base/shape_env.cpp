#include "base/shape_env.h"

#include <algorithm>
#include <numeric>

#include "base/result.h"

namespace tosavk {
namespace {

// The first class of a dimension that varies, and the ratio of each further one's end to the last one's.
constexpr int64_t kFirstClassEnd = 8, kClassRatio = 4;
// Text takes the memory of a term for so many characters.
constexpr size_t kTextPerTerm = 64;
constexpr std::pair<int64_t, int64_t> kUnbounded = {-INT64_MAX, INT64_MAX};

int64_t FloorDivide(int64_t a, int64_t b) { return FloorDiv(a, b).Pin(); }

std::string SpellTerms(const Polynomial& polynomial,
                       const std::function<std::string(Polynomial::Variable)>& name,
                       std::string_view suffix) {
  std::string text;
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    std::string term =
        std::abs(coefficient) != 1 || monomial.empty() ? Format("{}{}", std::abs(coefficient), suffix) : "";
    for (auto variable = monomial.rbegin(); variable != monomial.rend(); ++variable)
      term += (term.empty() ? "" : "*") + name(*variable);
    text += term;
  }
  return text.empty() ? Format("0{}", suffix) : text;
}

// The terms with a positive coefficient, and the negative of the others.
std::pair<Polynomial, Polynomial> Sides(const Polynomial& polynomial) {
  Polynomial positive;
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    if (coefficient > 0) positive = positive + Polynomial(monomial, coefficient);
  }
  return {positive, positive - polynomial};
}

// Each variable is counted from its least value, so that a * b - a is seen not to be negative.
std::pair<int64_t, int64_t> BoundsOfTerms(const Polynomial& polynomial, const auto& atoms) {
  const Polynomial shifted = polynomial.Substitute(
      [&](Polynomial::Variable atom) { return Polynomial::Of(atom) + atoms[atom].least; });
  const int64_t start = shifted.constant();
  const auto [rising, falling] = Sides(shifted - start);
  const auto width = [&](Polynomial::Variable atom) {
    return (Size(atoms[atom].most) - atoms[atom].least).Pin();
  };
  const std::optional<int64_t> up = rising.Evaluate(width), down = falling.Evaluate(width);
  if (shifted.overflowed()) return kUnbounded;
  return {down ? std::max((Size(start) - *down).Pin(), kUnbounded.first) : kUnbounded.first,
          up ? (Size(start) + *up).Pin() : kUnbounded.second};
}

}  // namespace

std::optional<int64_t> SizeValues::Evaluate(const Polynomial& polynomial) const {
  return polynomial.Evaluate([&](Polynomial::Variable atom) { return atoms_[atom]; });
}

int64_t SizeValues::operator()(const Size& size) const {
  return size.expression_ ? Evaluate(size.expression_->polynomial).value_or(INT64_MAX) : size.value_;
}

std::vector<int64_t> SizeValues::operator()(std::span<const Size> sizes) const {
  std::vector<int64_t> values;
  for (const Size& size : sizes) values.push_back((*this)(size));
  return values;
}

Size ShapeEnv::AddDimension(std::string name, int64_t value) {
  Atom atom{.dimension = dimensions_.size(), .value = value, .typical = value, .least = value, .most = value};
  if (value > 1 && value <= INT32_MAX) {
    for (atom.least = 2, atom.most = kFirstClassEnd; atom.most < value; atom.most *= kClassRatio)
      atom.least = atom.most + 1;
    atom.typical = atom.most / 2;
  }
  const auto id = static_cast<AtomId>(atoms_.size());
  dimensions_.push_back({std::move(name), id});
  atoms_.push_back(atom);
  return atom.least == atom.most ? value : SizeOf(Polynomial::Of(id));
}

Sizes ShapeEnv::Dimensions() {
  Sizes sizes;
  for (const Dimension& dimension : dimensions_) {
    const Atom& atom = atoms_[dimension.atom];
    sizes.push_back(atom.least == atom.most ? atom.value : SizeOf(Polynomial::Of(dimension.atom)));
  }
  return sizes;
}

ShapeEnv::Listing ShapeEnv::List() const {
  Listing listing{.guards = guards_};
  for (const Atom& atom : atoms_) {
    listing.atoms.push_back(atom.dimension
                                ? Listing::Atom{0, 0, dimensions_[*atom.dimension].name, atom.value}
                                : Listing::Atom{atom.dividend, atom.divisor});
  }
  return listing;
}

void ShapeEnv::Spend(size_t terms) const {
  terms_ += terms;
  if (atoms_.size() > limits_.atoms) throw OverLimit::kAtoms;
  if (terms_ > limits_.terms) throw OverLimit::kTerms;
  if (limits_.deadline && std::chrono::steady_clock::now() > *limits_.deadline) throw OverLimit::kDeadline;
}

bool ShapeEnv::IsSymbolic() {
  return std::ranges::any_of(dimensions_, [&](const Dimension& dimension) {
    return atoms_[dimension.atom].least != atoms_[dimension.atom].most &&
           !Rewrite(dimension.atom).IsConstant();
  });
}

std::optional<SizeValues> ShapeEnv::Bind(std::span<const int64_t> dimensions) const {
  if (dimensions.size() != dimensions_.size()) return std::nullopt;
  SizeValues values;
  values.atoms_.reserve(atoms_.size());
  for (const Atom& atom : atoms_) {
    if (atom.dimension) {
      const int64_t value = values.atoms_.emplace_back(dimensions[*atom.dimension]);
      if (value < atom.least || value > atom.most) return std::nullopt;
      continue;
    }
    const std::optional<int64_t> dividend = values.Evaluate(atom.dividend),
                                 divisor = values.Evaluate(atom.divisor);
    if (!dividend || divisor.value_or(0) <= 0) return std::nullopt;
    values.atoms_.push_back(FloorDivide(*dividend, *divisor));
  }
  for (const auto& [polynomial, relation, cause] : guards_) {
    const std::optional<int64_t> value = values.Evaluate(polynomial);
    if (!value ||
        !(relation == Relation::kNotNegative ? *value >= 0 : (*value == 0) == (relation == Relation::kZero)))
      return std::nullopt;
  }
  return values;
}

SizeValues ShapeEnv::Values() const {
  SizeValues values;
  for (const Atom& atom : atoms_) values.atoms_.push_back(atom.value);
  return values;
}

std::optional<int64_t> ShapeEnv::Evaluate(const Polynomial& polynomial, int64_t Atom::* field) const {
  return polynomial.Evaluate([&](AtomId atom) { return atoms_[atom].*field; });
}

const SizeExpression* ShapeEnv::Intern(const Polynomial& polynomial) {
  if (polynomial.IsConstant()) return nullptr;
  const auto number = static_cast<uint32_t>(expressions_.size() + 1);
  const auto [entry, added] = expressions_.try_emplace(polynomial, this, polynomial, number);
  if (added) Spend(2 * polynomial.terms().size());
  return &entry->second;
}

Size ShapeEnv::SizeOf(const Polynomial& polynomial) {
  return {Evaluate(polynomial, &Atom::value).value_or(INT64_MAX), Intern(polynomial)};
}

Size ShapeEnv::Simplify(const Size& size) {
  const SizeExpression& expression = *size.expression_;
  if (std::exchange(expression.rewrites, rewrites_) != rewrites_) {
    const Polynomial rewritten = Rewrite(expression.polynomial);
    if (!rewritten.overflowed()) expression.simplified = Intern(rewritten);
    // What is simplified stays as it is, or a size's id would depend on how often it was asked for.
    if (const SizeExpression* simplified = expression.simplified) {
      simplified->simplified = simplified;
      simplified->rewrites = rewrites_;
    }
  }
  return {size.value_, expression.simplified};
}

Polynomial ShapeEnv::PolynomialOf(const Size& size) {
  const Size simple = size.Simplified();
  return simple.expression_ ? simple.expression_->polynomial : Polynomial(size.value_);
}

std::optional<Size> ShapeEnv::Apply(Size::Operator op, const Size& a, const Size& b, int64_t value) {
  using enum Size::Operator;
  if (Same(b, op == kAdd || op == kSubtract ? 0 : 1)) return a;
  const std::tuple key(op, a.id(), b.id());
  if (const auto known = results_.find(key); known != results_.end()) return known->second;
  Spend(1);
  const Polynomial x = PolynomialOf(a), y = PolynomialOf(b);
  if (x.overflowed() || y.overflowed()) return std::nullopt;
  const Polynomial result = op == kAdd        ? x + y
                            : op == kSubtract ? x - y
                            : op == kMultiply ? x * y
                                              : Floor(x, y);
  if (result.overflowed()) return std::nullopt;
  if (op == kFloorDivide) AddGuard(b - 1, Relation::kNotNegative);
  return results_[key] = {value, Intern(result)};
}

std::pair<Size, Size> ShapeEnv::DivideTerms(const Size& a, const Size& b) {
  const auto [entry, added] = divisions_.try_emplace({a.id(), b.id()});
  if (added) {
    Spend(1);
    const auto [quotient, rest] = Divide(PolynomialOf(a), PolynomialOf(b));
    entry->second = {SizeOf(quotient), SizeOf(rest)};
  }
  return entry->second;
}

Size ShapeEnv::CommonDivisorOf(const Size& a, const Size& b) {
  Spend();
  return SizeOf(CommonDivisor(PolynomialOf(a), PolynomialOf(b)));
}

// Whole multiples leave the quotient, common factors cancel, and a quotient of a quotient becomes one. So
// the sizes after a chain of strided convolutions have one atom each.
Polynomial ShapeEnv::Floor(const Polynomial& dividend, const Polynomial& divisor) {
  if (divisor == 0) return dividend * INT64_MIN;  // Only an overflow can lead here, and this is one.
  Spend();
  auto [whole, rest] = Divide(dividend, divisor);
  if (rest == 0) return whole;
  Polynomial by = divisor;
  if (divisor.IsConstant()) {
    // A negated quotient that rounds up, so that both ways to spell that are one expression.
    if (!rest.overflowed() && rest.terms().begin()->second < 0)
      return whole - Floor(divisor - 1 - rest, divisor);
    int64_t size = divisor.constant(), constant = rest.constant();
    rest = rest - constant;
    const int64_t common = std::gcd(rest.Content(), size);
    rest = Divide(rest, common).first;
    size /= common;
    constant = FloorDivide(constant, common);
    whole = whole + FloorDivide(constant, size);
    constant = constant % size + (constant % size < 0 ? size : 0);
    if (rest == 0) return whole;
    const auto& [monomial, coefficient] = *rest.terms().begin();
    if (const Atom& inner = atoms_[monomial[0]]; rest == Polynomial::Of(monomial[0]) && !inner.dimension &&
                                                 inner.divisor.IsConstant() &&
                                                 Rewrite(inner.dividend) == inner.dividend) {
      const Polynomial both = inner.divisor * size;
      if (!both.overflowed()) return whole + Floor(inner.dividend + inner.divisor * constant, both);
    }
    rest = rest + constant;
    by = size;
  }
  if (rest.overflowed()) return rest;
  if (!by.IsConstant()) {
    const auto [least, most] = BoundsOf(rest);
    if (least >= 0 && BoundsOf(by - rest).first > 0) return whole;
    if (most < 0 && BoundsOf(by + rest).first >= 0) return whole - 1;
  }
  const auto [entry, added] = quotients_.try_emplace({rest, by}, static_cast<AtomId>(atoms_.size()));
  if (added) {
    Spend(2 * (rest.terms().size() + by.terms().size()));
    const auto at = [&](int64_t Atom::* field) {
      return FloorDivide(Evaluate(rest, field).value_or(INT64_MAX),
                         std::max<int64_t>(Evaluate(by, field).value_or(INT64_MAX), 1));
    };
    const auto [least, most] = BoundsOf(rest);
    const auto [least_by, most_by] = BoundsOf(by);
    const int64_t smallest = std::max<int64_t>(least_by, 1), largest = std::max(most_by, smallest);
    atoms_.push_back({std::nullopt, rest, by, at(&Atom::value), at(&Atom::typical),
                      FloorDivide(least, least < 0 ? smallest : largest),
                      FloorDivide(most, most < 0 ? largest : smallest)});
  }
  return whole + Rewrite(entry->second);
}

Polynomial ShapeEnv::Rewrite(const Polynomial& polynomial) {
  return rewrites_ == 0 ? polynomial : polynomial.Substitute([&](AtomId atom) { return Rewrite(atom); });
}

// An atom stands for itself while it is being rewritten, since h may have become 32 * floor(h / 32).
Polynomial ShapeEnv::Rewrite(AtomId id) {
  Spend();
  const auto [entry, added] = simplified_.try_emplace(id, Polynomial::Of(id));
  if (!added) return entry->second;
  const Atom& atom = atoms_[id];
  Polynomial result = entry->second;
  if (atom.rewritten) {
    result = Rewrite(*atom.rewritten);
  } else if (!atom.dimension) {
    const Polynomial dividend = Rewrite(atom.dividend), divisor = Rewrite(atom.divisor);
    const bool changed = dividend != atom.dividend || divisor != atom.divisor;
    if (changed && !dividend.overflowed() && !divisor.overflowed()) result = Floor(dividend, divisor);
  }
  return result.overflowed() ? entry->second : entry->second = result;
}

// A quotient is its dividend less a remainder, over its divisor. Spelling the latest one so lets the dividend
// cancel, which shows that n - 4 * floor(n / 4) is from 0 to 3.
std::pair<int64_t, int64_t> ShapeEnv::BoundsOf(const Polynomial& polynomial) const {
  Spend();
  const auto [least, most] = BoundsOfTerms(polynomial, atoms_);
  if (polynomial.overflowed()) return {least, most};
  if (const auto [rising, falling] = Sides(polynomial - polynomial.constant()); rising == 0 || falling == 0)
    return {least, most};
  const auto& [monomial, coefficient] = *polynomial.terms().begin();
  const Atom& atom = atoms_[monomial[0]];
  if (monomial.size() > 1 || atom.dimension || !atom.divisor.IsConstant()) return {least, most};
  const int64_t divisor = atom.divisor.constant();
  const auto [low, high] =
      BoundsOf((polynomial - Polynomial(monomial, coefficient)) * divisor + atom.dividend * coefficient);
  const Size remainder = Size(coefficient) * (divisor - 1);
  const Size lowest = low - std::max<Size>(remainder, 0), highest = high - std::min<Size>(remainder, 0);
  if (lowest <= kUnbounded.first || highest >= kUnbounded.second) return {least, most};
  return {std::max(least, CeilDiv(lowest, divisor).Pin()), std::min(most, FloorDiv(highest, divisor).Pin())};
}

std::pair<int64_t, int64_t> ShapeEnv::BoundsOf(const SizeExpression& expression) const {
  if (expression.bounds) return *expression.bounds;
  const int64_t constant = expression.polynomial.constant();
  if (constant == 0) return *(expression.bounds = BoundsOf(expression.polynomial));
  // The taps of a window differ only by a constant.
  const auto [least, most] = BoundsOf(*expression.env->Intern(expression.polynomial - constant));
  const auto moved = [&](int64_t bound) {
    return std::abs(bound) == INT64_MAX ? bound : std::max((Size(bound) + constant).Pin(), kUnbounded.first);
  };
  expression.bounds = {moved(least), moved(most)};
  return *expression.bounds;
}

int64_t ShapeEnv::TypicalOf(const SizeExpression& expression) const {
  return Evaluate(expression.polynomial, &Atom::typical).value_or(INT64_MAX);
}

void ShapeEnv::AddGuard(const Size& size, Relation relation) {
  const bool is_known = relation == Relation::kNotNegative ? size.Least() >= 0
                        : relation == Relation::kNotZero   ? size.Least() > 0 || size.Most() < 0
                                                           : false;
  if (is_known || size.IsFixed() || !guarded_.emplace(size.id(), relation).second) return;
  // Factors that are always positive say nothing.
  Polynomial polynomial = PolynomialOf(size);
  Spend(polynomial.terms().size() + cause_.size() / kTextPerTerm);
  Polynomial::Monomial positive = polynomial.CommonMonomial();
  std::erase_if(positive, [&](AtomId atom) { return atoms_[atom].least <= 0; });
  polynomial = Divide(polynomial, {positive, polynomial.Content()}).first;
  if (polynomial.IsConstant()) return;
  if (relation != Relation::kNotNegative) {
    if (polynomial.terms().begin()->second < 0) polynomial = polynomial * -1;
    const auto is_equal = [&](const Guard& other) {
      return other.relation == relation && other.polynomial == polynomial;
    };
    if (std::ranges::none_of(guards_, is_equal)) guards_.push_back({std::move(polynomial), relation, cause_});
    return;
  }
  // Each tap of a window asks much the same. Of those that differ by a constant, the tightest says all.
  const Polynomial varying = polynomial - polynomial.constant();
  const Polynomial reduced = Divide(varying, varying.Content()).first;
  const int64_t constant = FloorDivide(polynomial.constant(), varying.Content());
  const auto known = std::ranges::find_if(guards_, [&](const Guard& other) {
    const auto& terms = other.polynomial.terms();
    return other.relation == relation &&
           terms.size() == reduced.terms().size() + (other.polynomial.constant() != 0) &&
           std::equal(reduced.terms().begin(), reduced.terms().end(), terms.begin());
  });
  if (known == guards_.end()) {
    guards_.push_back({reduced + constant, relation, cause_});
  } else if (constant < known->polynomial.constant()) {
    *known = {reduced + constant, relation, cause_};
  }
}

void ShapeEnv::Pin(const Size& size) {
  const Polynomial polynomial = PolynomialOf(size);
  for (const auto& [monomial, coefficient] : polynomial.terms()) {
    for (const AtomId atom : monomial)
      AddGuard(SizeOf(Polynomial::Of(atom) - atoms_[atom].value), Relation::kZero);
  }
}

bool ShapeEnv::DependsOn(const Polynomial& polynomial, AtomId atom) const {
  std::vector<bool> needed(atoms_.size());
  const auto need = [&](const Polynomial& part) {
    for (const auto& [monomial, coefficient] : part.terms()) {
      for (const AtomId other : monomial) needed[other] = true;
    }
  };
  need(polynomial);
  for (size_t id = atoms_.size(); --id > atom;) {
    if (!needed[id]) continue;
    need(atoms_[id].dividend);
    need(atoms_[id].divisor);
  }
  return needed[atom];
}

// Rewrites an atom that the equality gives outright. A sum is preferred to a difference, whose bounds would
// be far too wide: a mask's length becomes that of the cache plus the new tokens, and not the other way
// round.
bool ShapeEnv::Solve(const Guard& equality) {
  const Polynomial zero = Rewrite(equality.polynomial);
  if (zero.overflowed() || zero.IsConstant()) return false;
  const Polynomial reduced = Divide(zero, zero.Content()).first;
  for (const bool needs_sum : {true, false}) {
    for (const auto& [monomial, coefficient] : reduced.terms()) {
      if (monomial.size() != 1 || std::abs(coefficient) != 1 || atoms_[monomial[0]].rewritten) continue;
      const AtomId id = monomial[0];
      const Polynomial rest = Polynomial::Of(id) - reduced * coefficient, varying = rest - rest.constant();
      const bool is_multiple = varying.terms().size() == 1 && varying.terms().begin()->first.size() == 1;
      if (DependsOn(rest, id) && !is_multiple) continue;
      if (needs_sum ? Sides(varying).second != 0 : atoms_[id].dimension.has_value()) continue;
      atoms_[id].rewritten = rest;
      atoms_[id].cause = equality.cause;
      return true;
    }
  }
  return false;
}

bool ShapeEnv::Unify() {
  const size_t before = rewrites_;
  for (; unified_ < guards_.size(); ++unified_) {
    if (guards_[unified_].relation != Relation::kZero || !Solve(guards_[unified_])) continue;
    ++rewrites_;
    simplified_.clear();
    results_.clear();
    divisions_.clear();
  }
  return rewrites_ != before;
}

std::string ShapeEnv::Print(const Polynomial& polynomial) const {
  // Quotients can nest so that their text doubles with each.
  constexpr size_t kLongestPart = 200;
  std::map<AtomId, std::string> known;
  const std::function<std::string(AtomId)> name = [&](AtomId id) {
    const Atom& atom = atoms_[id];
    if (atom.dimension) return Format("s{}", *atom.dimension);
    const auto part = [&](const Polynomial& side) {
      const std::string text = SpellTerms(side, name, "");
      return text.size() > kLongestPart              ? "..."
             : text.find_first_of(" *") == text.npos ? text
                                                     : "(" + text + ")";
    };
    const Polynomial rounded_up = atom.dividend - atom.divisor + 1;
    const bool is_ceiling = atom.divisor.IsConstant() && rounded_up.constant() == 0;
    if (!known.contains(id))
      known[id] = Format("{}({}/{})", is_ceiling ? "ceil" : "floor",
                         part(is_ceiling ? rounded_up : atom.dividend), part(atom.divisor));
    Spend(known[id].size() / kTextPerTerm);
    return known[id];
  };
  return SpellTerms(polynomial, name, "");
}

std::string ShapeEnv::Spell(const Size& size, const std::function<std::string(const Size&)>& name,
                            std::string_view suffix) {
  ShapeEnv& env = *size.expression_->env;
  return SpellTerms(
      env.PolynomialOf(size), [&](AtomId atom) { return name(env.SizeOf(Polynomial::Of(atom))); }, suffix);
}

ShapeEnv::Description ShapeEnv::Describe() {
  Description description;
  for (const auto& [name, id] : dimensions_) {
    const Atom& atom = atoms_[id];
    description.dimensions.push_back({Print(Polynomial::Of(id)), name, atom.least, atom.most,
                                      atom.rewritten ? Print(Rewrite(id)) : "", atom.cause});
  }
  for (const auto& [polynomial, relation, cause] : guards_) {
    const auto [left, right] = Sides(polynomial);
    const char* sign = relation == Relation::kZero ? "==" : relation == Relation::kNotZero ? "!=" : ">=";
    description.guards.push_back({Format("{} {} {}", Print(left), sign, Print(right)), cause});
  }
  return description;
}

}  // namespace tosavk
