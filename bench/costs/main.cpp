#include <iostream>

#include "bench/costs/costs.h"
#include "tests/compiler/devices.h"

int main(int argc, char** argv) {
  using namespace tosavk;
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::optional<Result<>> result;
  const auto count = [&](size_t word) { return std::strtoul(words[word].c_str(), nullptr, 10); };
  if (words.size() == 3 && words[0] == "measure") result = compiler::Measure(std::cin, count(1), count(2));
  if (words.size() > 3 && words[0] == "sample")
    result = compiler::Sample(std::span(words).subspan(3), count(1), count(2));
  for (const auto& [name, caps] : zoo::Devices()) {
    if (words.size() >= 2 && words[0] == "fit" && words[1] == name)
      result = compiler::Fit(std::cin, caps, std::span(words).subspan(2));
  }
  if (!result) {
    std::cerr << "usage: bench_costs measure BEST OTHERS < shapes.txt > timings.csv\n"
                 "       bench_costs sample BEST OTHERS MODEL.tosa... > timings.csv\n"
                 "       bench_costs fit RECORD [CONSTANT...] < timings.csv\n"
                 "RECORD is a device of tests/compiler/devices.h. With no CONSTANT, all are fitted.\n";
    return 2;
  }
  if (!*result) std::cerr << "bench_costs: " << result->error().message << '\n';
  return *result ? 0 : 1;
}
