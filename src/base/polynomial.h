// Polynomials with integer coefficients, in one canonical form, so that equal ones compare equal.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace tosavk {

class Polynomial {
 public:
  using Variable = uint32_t;
  // In descending order. A power repeats its variable.
  using Monomial = std::vector<Variable>;
  // Graded lexicographic order, the leading term first.
  struct Order {
    bool operator()(const Monomial& a, const Monomial& b) const {
      return a.size() != b.size() ? a.size() > b.size() : a > b;
    }
  };
  using Terms = std::map<Monomial, int64_t, Order>;

  Polynomial(int64_t constant = 0) : Polynomial({}, constant) {}
  Polynomial(const Monomial& monomial, int64_t coefficient);
  static Polynomial Of(Variable variable) { return {{variable}, 1}; }

  // No coefficient is zero.
  const Terms& terms() const { return terms_; }
  bool IsConstant() const { return terms_.empty() || terms_.begin()->first.empty(); }
  int64_t constant() const;
  // Whether a coefficient overflowed, or the terms grew too many. It then has no meaning.
  bool overflowed() const { return overflowed_; }

  // The greatest common divisor of the coefficients, and of the monomials. Zero has 0 and none.
  int64_t Content() const;
  Monomial CommonMonomial() const;

  // None if it overflows.
  std::optional<int64_t> Evaluate(const std::function<int64_t(Variable)>& value) const;
  Polynomial Substitute(const std::function<Polynomial(Variable)>& value) const;

  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * -1; }
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend bool operator==(const Polynomial& a, const Polynomial& b) { return a.terms_ == b.terms_; }
  friend bool operator<(const Polynomial& a, const Polynomial& b) { return a.terms_ < b.terms_; }

 private:
  void Add(const Monomial& monomial, std::optional<int64_t> coefficient);

  Terms terms_;
  bool overflowed_ = false;
};

// Long division: the quotient, and the terms that the divisor's leading term does not divide.
std::pair<Polynomial, Polynomial> Divide(Polynomial dividend, const Polynomial& divisor);

// A common divisor: one of the two if it divides the other, and else the greatest with a single term.
Polynomial CommonDivisor(const Polynomial& a, const Polynomial& b);

}  // namespace tosavk
