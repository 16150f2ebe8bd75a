#include <sstream>

#include "base/result.h"
#include "bench/costs/costs.h"

namespace tosavk::compiler {
namespace {

// The numbers of a workload, in the order of its text.
template <typename Visit>
struct Numbers {
  void operator()(FixedContraction& c) const {
    Each(c.operand, c.result, c.batch, c.m, c.n, c.k, c.a_transposed, c.b_transposed, c.narrowed, c.packable);
  }
  void operator()(Work& work) const {
    Each(work.instructions, work.loads, work.bytes, work.scattered, work.axes);
  }
  void operator()(ProductWorkload& w) const { Each(w.shape, w.a, w.b, w.epilogue, w.may_split); }
  void operator()(AttentionWorkload& w) const {
    Each(w.scores, w.context, w.keys, w.values, w.score_mod, w.is_causal, w.may_split);
  }
  void operator()(auto& number) const { visit(number); }
  void Each(auto&... parts) const { ((*this)(parts), ...); }

  Visit visit;
};

std::string Write(std::string text, auto workload) {
  Numbers{[&](auto number) { text += Format(" {:.9g}", static_cast<double>(number)); }}(workload);
  return text;
}

std::optional<Workload> Read(std::istream& words, auto workload) {
  Numbers{[&]<class Number>(Number& number) {
    double value = 0;
    words >> value;
    number = static_cast<Number>(value);
  }}(workload);
  return words ? std::optional<Workload>(workload) : std::nullopt;
}

}  // namespace

std::string WriteWorkload(const Workload& workload) {
  if (const auto* product = std::get_if<ProductWorkload>(&workload)) return Write("product", *product);
  if (const auto* attention = std::get_if<AttentionWorkload>(&workload)) return Write("attend", *attention);
  return {};
}

std::optional<Workload> ReadWorkload(const std::string& text) {
  std::istringstream words(text);
  std::string first;
  words >> first;
  if (first == "product") return Read(words, ProductWorkload());
  return first == "attend" ? Read(words, AttentionWorkload()) : std::nullopt;
}

}  // namespace tosavk::compiler
