// Symbolic indices: sums of multiples of bounded atoms, none of them negative. Division by a size
// is resolved from the bounds wherever it can be, which is what lets a chain of views collapse and
// lets the emitter see that neighbouring elements share a vector.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/size.h"

namespace tosavk::compiler {

// Comparing indices records no guard.
struct Index {
  // The atom that is always 1. Its factor is the symbolic part of the constant.
  static constexpr uint32_t kOne = UINT32_MAX;

  struct Term {
    uint32_t atom;
    Size factor;
    bool operator==(const Term& other) const { return atom == other.atom && Same(factor, other.factor); }
    std::strong_ordering operator<=>(const Term& other) const {
      return std::pair(atom, factor.id()) <=> std::pair(other.atom, other.factor.id());
    }
  };
  std::vector<Term> terms;  // By atom.
  int64_t constant = 0;
  std::strong_ordering operator<=>(const Index&) const = default;

  // The greatest number that divides every factor. Zero for a constant.
  int64_t Alignment() const;
  // Its value where all variables are zero, and the rest of it.
  Size Start() const;
  Index Varying() const;
};

Index operator+(const Index& a, const Index& b);
Index operator+(Index a, const Size& constant);
Index operator*(Index a, const Size& factor);

class IndexPool {
 public:
  struct Atom {
    enum class Kind : uint8_t { kVariable, kQuotient, kRemainder };
    Kind kind;
    std::string name;  // Of a variable.
    Index dividend;
    Size divisor = 0;
    Size max = 0;
    bool operator<(const Atom& other) const {
      return std::forward_as_tuple(kind, name, dividend, divisor.id(), max.id()) <
             std::forward_as_tuple(other.kind, other.name, other.dividend, other.divisor.id(),
                                   other.max.id());
    }
  };

  // A GLSL variable whose value is below `extent` wherever the result matters.
  Index Variable(std::string name, const Size& extent);
  Index Div(const Index& index, const Size& divisor);
  Index Mod(const Index& index, const Size& divisor);
  Size Max(const Index& index) const;

  const Atom& operator[](uint32_t atom) const { return *atoms_[atom]; }

 private:
  // index = high * step + low, where low < step.
  struct Digits {
    Size step;
    Index high, low;
  };
  bool IsAllBelow(const Index& index, const Size& bound) const;
  Index Quotient(const Index& index, const Size& divisor);
  Index Remainder(const Index& index, const Size& divisor);
  Digits Factor(const Index& index, const Size& divisor) const;
  const Atom* Alone(const Index& index) const;
  Index Intern(Atom atom);

  std::map<Atom, uint32_t> ids_;
  std::vector<const Atom*> atoms_;
  // The windows of a patch divide the same indices many times.
  std::map<std::pair<Size::Id, Index>, Index> quotients_, remainders_;
};

}  // namespace tosavk::compiler
