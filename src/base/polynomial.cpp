#include "base/polynomial.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "base/arithmetic.h"

namespace tosavk {
namespace {

using Monomial = Polynomial::Monomial;

// Far more than a tensor's sizes come to. They keep a hostile model from taking exponential time.
constexpr size_t kMostTerms = 256, kHighestDegree = 16;

Monomial Intersection(const Monomial& a, const Monomial& b) {
  Monomial both;
  std::ranges::set_intersection(a, b, std::back_inserter(both), std::greater());
  return both;
}

}  // namespace

Polynomial::Polynomial(const Monomial& monomial, int64_t coefficient) { Add(monomial, coefficient); }

void Polynomial::Add(const Monomial& monomial, std::optional<int64_t> coefficient) {
  if (coefficient == 0 || overflowed_) return;
  const auto term = terms_.try_emplace(monomial, 0).first;
  const std::optional<int64_t> sum = coefficient ? CheckedAdd(term->second, *coefficient) : std::nullopt;
  // The least integer has no negative.
  overflowed_ = !sum || *sum == INT64_MIN || terms_.size() > kMostTerms || monomial.size() > kHighestDegree;
  term->second = overflowed_ ? 1 : *sum;
  if (term->second == 0) terms_.erase(term);
}

int64_t Polynomial::constant() const {
  return !terms_.empty() && terms_.rbegin()->first.empty() ? terms_.rbegin()->second : 0;
}

int64_t Polynomial::Content() const {
  int64_t content = 0;
  for (const auto& [monomial, coefficient] : terms_) content = std::gcd(content, coefficient);
  return content;
}

Monomial Polynomial::CommonMonomial() const {
  Monomial common = terms_.empty() ? Monomial() : terms_.begin()->first;
  for (const auto& [monomial, coefficient] : terms_) common = Intersection(common, monomial);
  return common;
}

std::optional<int64_t> Polynomial::Evaluate(const std::function<int64_t(Variable)>& value) const {
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : terms_) {
    std::optional<int64_t> term = coefficient;
    for (size_t i = 0; term && i < monomial.size(); ++i) term = CheckedMul(*term, value(monomial[i]));
    if (term) term = CheckedAdd(sum, *term);
    if (!term) return std::nullopt;
    sum = *term;
  }
  return sum;
}

Polynomial Polynomial::Substitute(const std::function<Polynomial(Variable)>& value) const {
  Polynomial sum;
  sum.overflowed_ = overflowed_;
  for (const auto& [monomial, coefficient] : terms_) {
    Polynomial term = coefficient;
    for (const Variable variable : monomial) term = term * value(variable);
    sum = std::move(sum) + term;
  }
  return sum;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b.terms_) a.Add(monomial, coefficient);
  a.overflowed_ |= b.overflowed_;
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  product.overflowed_ = a.overflowed_ || b.overflowed_;
  for (const auto& [left, x] : a.terms_) {
    for (const auto& [right, y] : b.terms_) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both), std::greater());
      product.Add(both, CheckedMul(x, y));
    }
  }
  return product;
}

std::pair<Polynomial, Polynomial> Divide(Polynomial dividend, const Polynomial& divisor) {
  const auto& [leading, factor] = *divisor.terms().begin();
  const Polynomial whole = dividend;
  Polynomial quotient, rest;
  while (!dividend.terms().empty()) {
    const auto [monomial, coefficient] = *dividend.terms().begin();
    if (coefficient % factor == 0 && std::ranges::includes(monomial, leading, std::greater())) {
      Monomial left;
      std::ranges::set_difference(monomial, leading, std::back_inserter(left), std::greater());
      const Polynomial step(left, coefficient / factor);
      quotient = std::move(quotient) + step;
      dividend = dividend - step * divisor;
    } else {
      rest = std::move(rest) + Polynomial(monomial, coefficient);
      dividend = dividend - Polynomial(monomial, coefficient);
    }
    if (dividend.overflowed() || quotient.overflowed() || rest.overflowed()) return {0, whole};
  }
  return {std::move(quotient), std::move(rest)};
}

Polynomial CommonDivisor(const Polynomial& a, const Polynomial& b) {
  if (a == 0 || b == 0) return a + b;
  if (Divide(a, b).second == 0) return b;
  if (Divide(b, a).second == 0) return a;
  return {Intersection(a.CommonMonomial(), b.CommonMonomial()), std::gcd(a.Content(), b.Content())};
}

}  // namespace tosavk
