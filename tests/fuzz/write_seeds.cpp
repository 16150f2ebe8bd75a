// Writes the graphs from which the fuzzers start into the current folder.
#include <fstream>

#include "tests/compiler/zoo.h"
#include "tosa/writer.h"

using namespace tosavk;
using namespace tosavk::zoo;

namespace {

// A branch in a loop, and a variable.
tosa::Graph ControlFlow() {
  using Values = Builder::Values;
  Builder b;
  const uint32_t total = b.AddVariable("total", DType::kFp32, {4}, {1});
  const auto more = [&](const Values& v) { return Values{b(Op::kGreater, {v[0], Splat(b, v[0], 0)})}; };
  const auto apply = [&](Op op) { return [&, op](const Values& v) { return Values{b(op, v)}; }; };
  const Values results =
      b.While({b.Input(DType::kInt32, {1}), b.ReadVariable(total)}, more, [&](const Values& v) {
        const ValueId left = b(Op::kSub, {v[0], Splat(b, v[0], 1)});
        return Values{left, b.If(more({left})[0], {v[1]}, apply(Op::kExp), apply(Op::kAbs))[0]};
      });
  b.WriteVariable(total, results[1]);
  return b.Finish(results);
}

}  // namespace

int main() {
  std::vector<Sample> samples = Samples();
  samples.push_back({"control_flow", ControlFlow(), 0});
  for (const Sample& sample : samples) {
    const std::vector<std::byte> bytes = tosa::Write(sample.graph);
    std::ofstream file(sample.name + ".tosa", std::ios::binary);
    if (!file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes))) return 1;
  }
}
