#include "compiler/emit/code.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/result.h"
#include "compiler/emit/scalar.h"
#include "compiler/ir/shapes.h"

namespace tosavk::compiler {

const std::string* Code::Find(const std::string& key) const {
  for (const auto& scope : scopes_) {
    if (const auto entry = scope.find(key); entry != scope.end()) return &entry->second;
  }
  return nullptr;
}

std::string Code::Let(std::string_view type, const std::string& expression) {
  if (const std::string* name = Find(expression)) return *name;
  return scopes_.back()[expression] = Declare(type, expression);
}

std::string Code::Load(uint32_t words, const std::string& expression) {
  const std::string_view type = WordsType(words);
  if (!held_ || Find(expression)) return Let(type, expression);
  const std::string array = Format("held_{}{}", held_->first, names_);
  globals_ += Format("{} {}[{}];\n", type, array, held_->second);
  held_words_ += words;
  Line(Format("if (fetches) {}[slot] = {};", array, expression));
  return scopes_.back()[expression] = Declare(type, array + "[slot]");
}

std::string Code::Declare(std::string_view type, const std::string& initial) {
  std::string name = Format("t{}", names_++);
  Line(Format("{} {} = {};", type, name, initial));
  return name;
}

void Code::Line(std::string_view line) {
  text_.append(2 * scopes_.size(), ' ').append(line) += '\n';
  lines_run_ = SaturatingAdd(lines_run_, repeats_.back());
}

Index Code::BeginLoop(const Size& iterations) {
  const std::string name = Format("t{}", names_++);
  Line(Format("for (uint {0} = 0u; {0} < {1}; ++{0}) {{", name, Print(iterations)));
  scopes_.emplace_back();
  repeats_.push_back(SaturatingMul<uint64_t>(repeats_.back(), LongestOf(iterations)));
  iterations_ = SaturatingAdd(iterations_, repeats_.back());
  return indices.Variable(name, iterations);
}

void Code::EndLoop() {
  scopes_.pop_back();
  repeats_.pop_back();
  Line("}");
}

std::string Code::PrintAtom(uint32_t id) {
  const IndexPool::Atom& atom = indices[id];
  if (atom.kind == IndexPool::Atom::Kind::kVariable) return atom.name;
  const std::string key = Format("#{}", id);
  if (const std::string* name = Find(key)) return *name;
  const bool is_quotient = atom.kind == IndexPool::Atom::Kind::kQuotient;
  const std::string dividend = Print(atom.dividend);
  overflows_ |= atom.divisor > UINT32_MAX;
  const auto divide = [&] {
    return Let("uint", sizes_.Divide(dividend, indices.Max(atom.dividend), atom.divisor));
  };
  std::string name;
  if (is_quotient) {
    name = divide();
  } else if (atom.divisor.IsFixed()) {
    name = Let("uint", Format("{} % {}", dividend, Print(atom.divisor)));
  } else {
    const std::string quotient = divide();
    name = Let("uint", Format("{} - {} * {}", dividend, quotient, Print(atom.divisor)));
  }
  return scopes_.back()[key] = name;
}

std::string Code::Print(const Size& size) {
  overflows_ |= size > UINT32_MAX;
  return sizes_.Print(size);
}

std::string Code::Print(const Index& index) {
  overflows_ |= indices.Max(index) > UINT32_MAX;
  if (index.terms.empty()) return Format("{}u", index.constant);
  std::string sum;
  for (const auto& [atom, factor] : index.terms) {
    if (!sum.empty()) sum += " + ";
    if (atom != Index::kOne) sum += PrintAtom(atom);
    if (!Same(factor, 1)) sum += (atom == Index::kOne ? "" : " * ") + sizes_.Print(factor);
  }
  if (sum.contains(' ')) sum = Let("uint", sum);
  return index.constant == 0 ? sum : Format("({} + {}u)", sum, index.constant);
}

Element Code::Within(const Element& element, const Size& first, const Size& size) {
  const Index& index = element.index;
  const Size least = index.Start(), most = indices.Max(index);
  if (AlwaysAtMost(first, least) && AlwaysBelow(most, first + size))
    return {Same(first, 0) ? index : index.Varying() + (least - first), element.guard};
  if (AlwaysAtMost(first + size, least) || AlwaysBelow(most, first)) return {{}, "false"};
  // Elements that are in or out together share one test, and stay neighbours behind it.
  const int64_t step = std::gcd(std::gcd(first.Alignment(), size.Alignment()), index.Alignment());
  const Index coarse = indices.Div(index, step);
  const Size steps = size / step;
  overflows_ |= first / step + steps > UINT32_MAX;
  // Below `first` this wraps round, and so fails the same comparison.
  const Size shift = coarse.constant - first / step;
  const std::string base = Print(Index{coarse.terms});
  const std::string name = Same(shift, 0) ? base : Let("uint", Format("{} + {}", base, sizes_.Print(shift)));
  // For an even index, a bound of 1 or 2 is a test for zero.
  const std::string test =
      Format("{} < {}{}", name, sizes_.Print(steps), steps.IsFixed() && steps <= 2 ? " + HIDDEN_ZERO" : "");
  const std::string guard = Let("bool", test);
  // Lavapipe may issue a load whose guard is false, if all invocations have the same index.
  const bool is_uniform = coarse.Varying().terms.empty();
  const Index inside =
      indices.Variable(is_uniform ? Let("uint", Format("{} ? {} : 0u", guard, name)) : name, steps);
  if (!inside.terms.empty()) tests_[inside.terms[0].atom] = test;
  conditions_[guard] = {test};
  return {inside * step + index.constant % step, Both(element.guard, guard)};
}

std::string Code::Both(const std::string& guard, const std::string& other) {
  if (guard.empty() || other.empty()) return guard + other;
  if (guard == "false") return guard;
  std::string both = Let("bool", Format("{} && {}", guard, other));
  conditions_[both] = {guard, other};
  return both;
}

bool Code::Implies(const std::string& guard, const std::string& test) const {
  const auto entry = conditions_.find(guard);
  return guard == test ||
         (entry != conditions_.end() &&
          std::ranges::any_of(entry->second, [&](const auto& part) { return Implies(part, test); }));
}

bool Code::BoundsHold(const Index& index, const std::string& guard) const {
  return index.constant >= 0 && std::ranges::all_of(index.terms, [&](const Index::Term& term) {
           const auto test = tests_.find(term.atom);
           return term.factor >= 0 && (test == tests_.end() || Implies(guard, test->second)) &&
                  (term.atom == Index::kOne || BoundsHold(indices[term.atom].dividend, guard));
         });
}

bool Code::Proves(const Element& element, const Size& count) const {
  return Implies(element.guard, "false") ||
         (indices.Max(element.index) < count && BoundsHold(element.index, element.guard));
}

Elements Run(const Element& first, int64_t count) {
  Elements elements;
  for (int64_t i = 0; i < count; ++i) elements.push_back({first.index + i, first.guard});
  return elements;
}

}  // namespace tosavk::compiler
