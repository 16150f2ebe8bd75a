// The body of one GLSL function, written as single assignments. An expression that is asked for
// twice gets the same name, which is how elements come to share loads and index arithmetic.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/emit/index.h"
#include "compiler/emit/size_arguments.h"

namespace tosavk::compiler {

// One of the elements that an invocation handles together.
struct Element {
  Index index;
  std::string guard;  // A GLSL bool without which the element does not exist. Empty if it always does.
  auto operator<=>(const Element&) const = default;
};
using Elements = std::vector<Element>;

class Code {
 public:
  // Keeps the reference.
  explicit Code(SizeArguments& sizes) : sizes_(sizes) {}

  IndexPool indices;

  std::string Let(std::string_view type, const std::string& expression);
  // The same, for a load from memory.
  std::string Load(uint32_t words, const std::string& expression);
  // From here on the function takes `slot` and `fetches`. If that is true, its loads also go to that slot of
  // some global arrays, and otherwise they come from there. So its arithmetic can wait until they have
  // arrived.
  void HoldLoads(std::string_view name, int64_t slots) { held_ = {std::string(name), slots}; }
  void StopHolding() { held_.reset(); }
  // The declarations of those arrays, and the words in one slot of them all.
  const std::string& globals() const { return globals_; }
  int64_t held_words() const { return held_words_; }
  // A new variable that later lines may assign to.
  std::string Declare(std::string_view type, const std::string& initial);
  void Line(std::string_view line);

  // Opens a loop of `iterations` and gives its counter. Names from inside are forgotten at its end.
  Index BeginLoop(const Size& iterations);
  void EndLoop();

  // As a uint.
  std::string Print(const Index& index);
  std::string Print(const Size& size);

  // `element`, less `first`, and guarded to lie below `size`.
  Element Within(const Element& element, const Size& first, const Size& size);
  std::string Both(const std::string& guard, const std::string& other);

  // Whether the element's index is below `count` wherever its guard holds, given the extents of the
  // parameters. What the expressions of symbolic sizes cannot show becomes a guard on the shapes.
  bool Proves(const Element& element, const Size& count) const;

  const std::string& text() const { return text_; }
  // Whether an index that was printed might not fit in 32 bits.
  bool overflows() const { return overflows_; }
  // For one call: the lines that run, and the iterations of all loops together, at most.
  uint64_t lines_run() const { return lines_run_; }
  uint64_t iterations() const { return iterations_; }

 private:
  std::string PrintAtom(uint32_t atom);
  bool BoundsHold(const Index& index, const std::string& guard) const;
  bool Implies(const std::string& guard, const std::string& test) const;
  const std::string* Find(const std::string& key) const;

  SizeArguments& sizes_;
  std::string text_, globals_;
  std::optional<std::pair<std::string, int64_t>> held_;
  std::vector<std::unordered_map<std::string, std::string>> scopes_{1};
  std::vector<uint64_t> repeats_{1};  // Of a line in each open scope.
  // The atoms that are in bounds only where a test holds, and the tests or guards that each guard joins.
  std::unordered_map<uint32_t, std::string> tests_;
  std::unordered_map<std::string, std::vector<std::string>> conditions_;
  uint64_t lines_run_ = 0, iterations_ = 0;
  int64_t held_words_ = 0;
  uint32_t names_ = 0;
  bool overflows_ = false;
};

// `count` elements that follow one another from `first`.
Elements Run(const Element& first, int64_t count);

}  // namespace tosavk::compiler
