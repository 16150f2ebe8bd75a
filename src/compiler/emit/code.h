// The body of one GLSL function, written as single assignments. An expression that is asked for
// twice gets the same name, which is how lanes come to share loads and index arithmetic.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/emit/index.h"

namespace tosavk::compiler {

// One of the elements that an invocation handles together.
struct Lane {
  Index index;
  std::string guard;  // A GLSL bool without which the element does not exist. Empty if it always does.
  auto operator<=>(const Lane&) const = default;
};
using Lanes = std::vector<Lane>;

class Code {
 public:
  IndexPool indices;

  std::string Let(std::string_view type, const std::string& expression);
  // A new variable that later lines may assign to.
  std::string Declare(std::string_view type, const std::string& initial);
  void Line(std::string_view line);

  // Opens a loop of `turns` and gives its counter. Names from inside are forgotten at its end.
  Index BeginLoop(int64_t turns);
  void EndLoop();

  // As a uint.
  std::string Print(const Index& index);

  // `lane`, less `first`, and guarded to lie below `size`.
  Lane Within(const Lane& lane, int64_t first, int64_t size);
  std::string Both(const std::string& guard, const std::string& other);

  // Whether the lane's index is below `count` wherever its guard holds, given the extents of the parameters.
  bool Proves(const Lane& lane, int64_t count) const;

  const std::string& text() const { return text_; }
  // Whether an index that was printed might not fit in 32 bits.
  bool overflows() const { return overflows_; }
  // For one call: the lines that run, and the turns of all loops together.
  uint64_t lines_run() const { return lines_run_; }
  uint64_t turns() const { return turns_; }

 private:
  std::string PrintAtom(uint32_t atom);
  bool BoundsHold(const Index& index, const std::string& guard) const;
  bool Implies(const std::string& guard, const std::string& test) const;
  const std::string* Find(const std::string& key) const;

  std::string text_;
  std::vector<std::unordered_map<std::string, std::string>> scopes_{1};
  std::vector<uint64_t> repeats_{1};  // Of a line in each open scope.
  // The atoms that are in bounds only where a test holds, and the tests or guards that each guard joins.
  std::unordered_map<uint32_t, std::string> tests_;
  std::unordered_map<std::string, std::vector<std::string>> conditions_;
  uint64_t lines_run_ = 0, turns_ = 0;
  uint32_t names_ = 0;
  bool overflows_ = false;
};

// `count` lanes that follow one another from `first`.
Lanes Run(const Lane& first, int64_t count);

}  // namespace tosavk::compiler
