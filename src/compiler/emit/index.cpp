#include "compiler/emit/index.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/view.h"

namespace tosavk::compiler {
namespace {

using AtomKind = IndexPool::Atom::Kind;

// index = first * divisor + second, where `second` has the terms that the divisor does not divide.
std::pair<Index, Index> Separate(const Index& index, const Size& divisor) {
  Index quotient, rest{.constant = index.constant};
  if (divisor.IsFixed()) {
    quotient.constant = index.constant / divisor.Pin();
    rest.constant %= divisor.Pin();
  }
  for (const Index::Term& term : index.terms) {
    if (term.atom == Index::kOne) {
      const auto [whole, left] = DivideTerms(term.factor, divisor);
      const bool separates = Same(left, 0) || (whole.Least() >= 0 && left.Least() >= 0);
      quotient = std::move(quotient) + (separates ? whole : 0);
      rest = std::move(rest) + (separates ? left : term.factor);
    } else if (Divides(divisor, term.factor)) {
      quotient.terms.push_back({term.atom, FloorDiv(term.factor, divisor)});
    } else {
      rest.terms.push_back(term);
    }
  }
  return {std::move(quotient), std::move(rest)};
}

}  // namespace

int64_t Index::Alignment() const {
  int64_t alignment = 0;
  for (const Term& term : terms) alignment = std::gcd(alignment, term.factor.Alignment());
  return alignment;
}

Size Index::Start() const {
  return !terms.empty() && terms.back().atom == kOne ? terms.back().factor + constant : constant;
}

Index Index::Varying() const {
  Index varying{terms};
  std::erase_if(varying.terms, [](const Term& term) { return term.atom == kOne; });
  return varying;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a + b.constant;
  for (const Index::Term& term : b.terms) {
    if (term.atom == Index::kOne) return std::move(sum) + term.factor;
    const auto at = std::ranges::lower_bound(sum.terms, term.atom, {}, &Index::Term::atom);
    if (at != sum.terms.end() && at->atom == term.atom) {
      at->factor += term.factor;
    } else {
      sum.terms.insert(at, term);
    }
  }
  return sum;
}

Index operator+(Index a, const Size& constant) {
  Size added = constant;
  if (!added.IsFixed() && !a.terms.empty() && a.terms.back().atom == Index::kOne) {
    added += a.terms.back().factor;
    a.terms.pop_back();
  }
  if (added.IsFixed()) {
    a.constant = (added + a.constant).Pin();
  } else {
    a.terms.push_back({Index::kOne, added});
  }
  return a;
}

Index operator*(Index a, const Size& factor) {
  if (Same(factor, 0)) return {};
  for (Index::Term& term : a.terms) term.factor *= factor;
  const Size constant = std::exchange(a.constant, 0) * factor;
  return std::move(a) + constant;
}

Index IndexPool::Intern(Atom atom) {
  if (Same(atom.max, 0)) return {};
  const auto [entry, added] = ids_.try_emplace(std::move(atom), static_cast<uint32_t>(atoms_.size()));
  if (added) atoms_.push_back(&entry->first);
  return {.terms = {{entry->second, 1}}};
}

Index IndexPool::Variable(std::string name, const Size& extent) {
  return Intern({.kind = AtomKind::kVariable, .name = std::move(name), .max = extent - 1});
}

Size IndexPool::Max(const Index& index) const {
  Size max = 0;
  for (const Index::Term& term : index.terms)
    max += term.atom == Index::kOne ? term.factor : term.factor * atoms_[term.atom]->max;
  return max + index.constant;
}

// The first test shares its expressions with the index's neighbours.
bool IndexPool::IsAllBelow(const Index& index, const Size& bound) const {
  const Size most = Max({index.terms}), room = bound - most;
  return index.constant < room.Least() ||
         (index.constant < room.Most() && IsBelow(most + index.constant, bound));
}

const IndexPool::Atom* IndexPool::Alone(const Index& index) const {
  const bool alone = index.constant == 0 && index.terms.size() == 1 && Same(index.terms[0].factor, 1);
  return alone ? atoms_[index.terms[0].atom] : nullptr;
}

// Finds the largest step that divides `divisor` and below which nothing can carry.
IndexPool::Digits IndexPool::Factor(const Index& index, const Size& divisor) const {
  Digits best{.step = 1};
  Sizes factors;
  for (const Index::Term& term : index.terms) factors.push_back(term.factor);
  std::ranges::stable_sort(factors, std::greater(), &Size::Typical);
  Size step = divisor;
  for (const Size& factor : factors) {
    step = Gcd(step, factor);
    if (Same(step, 1) || step <= 0) break;
    auto [high, low] = Separate(index, step);
    if (IsAllBelow(low, step)) return {step, std::move(high), std::move(low)};
  }
  return best;
}

Index IndexPool::Div(const Index& index, const Size& divisor) {
  if (Same(divisor, 1)) return index;
  const auto [entry, added] = quotients_.try_emplace({divisor.id(), index});
  return added ? entry->second = Quotient(index, divisor) : entry->second;
}

Index IndexPool::Mod(const Index& index, const Size& divisor) {
  const auto [entry, added] = remainders_.try_emplace({divisor.id(), index});
  return added ? entry->second = Remainder(index, divisor) : entry->second;
}

Index IndexPool::Quotient(const Index& index, const Size& divisor) {
  const auto [quotient, rest] = Separate(index, divisor);
  if (IsAllBelow(rest, divisor)) return quotient;
  if (const Digits digits = Factor(rest, divisor); !Same(digits.step, 1))
    return quotient + Div(digits.high, divisor / digits.step);
  if (const Atom* atom = Alone(rest)) {
    if (atom->kind == AtomKind::kQuotient) return quotient + Div(atom->dividend, atom->divisor * divisor);
    if (atom->kind == AtomKind::kRemainder && Divides(divisor, atom->divisor)) {
      return quotient + Mod(Div(atom->dividend, divisor), atom->divisor / divisor);
    }
  }
  return quotient + Intern({.kind = AtomKind::kQuotient,
                            .dividend = rest,
                            .divisor = divisor,
                            .max = FloorDiv(Max(rest), divisor)});
}

Index IndexPool::Remainder(const Index& index, const Size& divisor) {
  Index rest = Separate(index, divisor).second;
  if (IsAllBelow(rest, divisor)) return rest;
  if (const Digits digits = Factor(rest, divisor); !Same(digits.step, 1))
    return Mod(digits.high, divisor / digits.step) * digits.step + digits.low;
  const Atom* atom = Alone(rest);
  if (atom && atom->kind == AtomKind::kRemainder && Divides(divisor, atom->divisor))
    return Mod(atom->dividend, divisor);
  return Intern(
      {.kind = AtomKind::kRemainder, .dividend = std::move(rest), .divisor = divisor, .max = divisor - 1});
}

}  // namespace tosavk::compiler
