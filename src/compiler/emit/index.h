// Symbolic indices: sums of multiples of bounded atoms, none of them negative. Division by constants
// is resolved from the bounds wherever it can be, which is what lets a chain of views collapse and
// lets the emitter see that neighbouring elements share a vector.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tosavk::compiler {

struct Index {
  struct Term {
    uint32_t atom;
    int64_t factor;
    auto operator<=>(const Term&) const = default;
  };
  std::vector<Term> terms;  // By atom.
  int64_t constant = 0;
  auto operator<=>(const Index&) const = default;

  // The greatest number that divides every factor. Zero for a constant.
  int64_t Alignment() const;
};

Index operator+(const Index& a, const Index& b);
Index operator+(Index a, int64_t constant);
Index operator*(Index a, int64_t factor);

class IndexPool {
 public:
  struct Atom {
    enum class Kind : uint8_t { kVariable, kQuotient, kRemainder };
    Kind kind;
    std::string name;  // Of a variable.
    Index dividend;
    int64_t divisor = 0;
    int64_t max = 0;
    auto operator<=>(const Atom&) const = default;
  };

  // A GLSL variable whose value is below `extent` wherever the result matters.
  Index Variable(std::string name, int64_t extent);
  Index Div(const Index& index, int64_t divisor);
  Index Mod(const Index& index, int64_t divisor);
  int64_t Max(const Index& index) const;

  const Atom& operator[](uint32_t atom) const { return *atoms_[atom]; }

 private:
  // index = high * step + low, where low < step.
  struct Digits {
    int64_t step;
    Index high, low;
  };
  Digits Factor(const Index& index, int64_t divisor) const;
  const Atom* Alone(const Index& index) const;
  Index Intern(Atom atom);

  std::map<Atom, uint32_t> ids_;
  std::vector<const Atom*> atoms_;
};

}  // namespace tosavk::compiler
