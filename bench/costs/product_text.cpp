#include <sstream>

#include "base/result.h"
#include "bench/costs/costs.h"

namespace tosavk::compiler {
namespace {

constexpr std::string_view kFirstWord = "product";

void ForEachNumber(auto& w, const auto& visit) {
  auto& c = w.shape;
  const auto each = [&](auto&... numbers) { (visit(numbers), ...); };
  each(c.operand, c.result, c.batch, c.m, c.n, c.k, c.a_transposed, c.b_transposed, c.narrowed, c.packable);
  for (auto* work : {&w.a, &w.b, &w.epilogue})
    each(work->instructions, work->loads, work->bytes, work->scattered, work->axes);
  each(w.may_split);
}

}  // namespace

std::string WriteProduct(const ProductWorkload& workload) {
  std::string text(kFirstWord);
  ForEachNumber(workload, [&](auto number) { text += Format(" {:.9g}", static_cast<double>(number)); });
  return text;
}

std::optional<ProductWorkload> ReadProduct(const std::string& text) {
  std::istringstream words(text);
  std::string first;
  words >> first;
  ProductWorkload workload;
  ForEachNumber(workload, [&]<class Number>(Number& number) {
    double value = 0;
    words >> value;
    number = static_cast<Number>(value);
  });
  return first == kFirstWord && words ? std::optional(workload) : std::nullopt;
}

}  // namespace tosavk::compiler
