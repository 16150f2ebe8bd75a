#include "compiler/emit/index.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace tosavk::compiler {
namespace {

using AtomKind = IndexPool::Atom::Kind;

// index = first * divisor + second, where `second` has the terms that the divisor does not divide.
std::pair<Index, Index> Separate(const Index& index, int64_t divisor) {
  Index quotient{.constant = index.constant / divisor}, rest{.constant = index.constant % divisor};
  for (const Index::Term& term : index.terms) {
    if (term.factor % divisor == 0) {
      quotient.terms.push_back({term.atom, term.factor / divisor});
    } else {
      rest.terms.push_back(term);
    }
  }
  return {std::move(quotient), std::move(rest)};
}

}  // namespace

int64_t Index::Alignment() const {
  int64_t alignment = 0;
  for (const Term& term : terms) alignment = std::gcd(alignment, term.factor);
  return alignment;
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a + b.constant;
  for (const Index::Term& term : b.terms) {
    const auto at = std::ranges::lower_bound(sum.terms, term.atom, {}, &Index::Term::atom);
    if (at != sum.terms.end() && at->atom == term.atom) {
      at->factor = SaturatingAdd(at->factor, term.factor);
    } else {
      sum.terms.insert(at, term);
    }
  }
  return sum;
}

Index operator+(Index a, int64_t constant) {
  a.constant = SaturatingAdd(a.constant, constant);
  return a;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return {};
  for (Index::Term& term : a.terms) term.factor = SaturatingMul(term.factor, factor);
  a.constant = SaturatingMul(a.constant, factor);
  return a;
}

Index IndexPool::Intern(Atom atom) {
  if (atom.max == 0) return {};
  const auto [entry, added] = ids_.try_emplace(std::move(atom), static_cast<uint32_t>(atoms_.size()));
  if (added) atoms_.push_back(&entry->first);
  return {.terms = {{entry->second, 1}}};
}

Index IndexPool::Variable(std::string name, int64_t extent) {
  return Intern({.kind = AtomKind::kVariable, .name = std::move(name), .max = extent - 1});
}

int64_t IndexPool::Max(const Index& index) const {
  int64_t max = index.constant;
  for (const Index::Term& term : index.terms)
    max = SaturatingAdd(max, SaturatingMul(term.factor, atoms_[term.atom]->max));
  return max;
}

const IndexPool::Atom* IndexPool::Alone(const Index& index) const {
  const bool alone = index.constant == 0 && index.terms.size() == 1 && index.terms[0].factor == 1;
  return alone ? atoms_[index.terms[0].atom] : nullptr;
}

// Finds the largest step that divides `divisor` and below which nothing can carry.
IndexPool::Digits IndexPool::Factor(const Index& index, int64_t divisor) const {
  Digits best{.step = 1};
  std::vector<int64_t> factors;
  for (const Index::Term& term : index.terms) factors.push_back(term.factor);
  std::ranges::sort(factors, std::greater());
  int64_t step = divisor;
  for (const int64_t factor : factors) {
    step = std::gcd(step, factor);
    if (step == 1) break;
    auto [high, low] = Separate(index, step);
    if (Max(low) < step) return {step, std::move(high), std::move(low)};
  }
  return best;
}

Index IndexPool::Div(const Index& index, int64_t divisor) {
  const auto [quotient, rest] = Separate(index, divisor);
  if (Max(rest) < divisor) return quotient;
  if (const Digits digits = Factor(rest, divisor); digits.step > 1)
    return quotient + Div(digits.high, divisor / digits.step);
  if (const Atom* atom = Alone(rest)) {
    if (atom->kind == AtomKind::kQuotient) return quotient + Div(atom->dividend, atom->divisor * divisor);
    if (atom->kind == AtomKind::kRemainder && atom->divisor % divisor == 0) {
      return quotient + Mod(Div(atom->dividend, divisor), atom->divisor / divisor);
    }
  }
  return quotient +
         Intern(
             {.kind = AtomKind::kQuotient, .dividend = rest, .divisor = divisor, .max = Max(rest) / divisor});
}

Index IndexPool::Mod(const Index& index, int64_t divisor) {
  Index rest = Separate(index, divisor).second;
  if (Max(rest) < divisor) return rest;
  if (const Digits digits = Factor(rest, divisor); digits.step > 1)
    return Mod(digits.high, divisor / digits.step) * digits.step + digits.low;
  const Atom* atom = Alone(rest);
  if (atom && atom->kind == AtomKind::kRemainder && atom->divisor % divisor == 0)
    return Mod(atom->dividend, divisor);
  return Intern(
      {.kind = AtomKind::kRemainder, .dividend = std::move(rest), .divisor = divisor, .max = divisor - 1});
}

}  // namespace tosavk::compiler
