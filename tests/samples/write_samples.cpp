// Writes NAME.tosa for each sample into the current folder.
#include <cstdio>
#include <cstdlib>
#include <string>

#include "tosa/builder.h"
#include "tosa/writer.h"

namespace tosavk::tosa {
namespace {

using enum DType;
using Values = Builder::Values;

// The outputs are named out0, out1 and so on.
void Save(const std::string& name, const std::function<Values(Builder&)>& build) {
  Builder b;
  const Values outputs = build(b);
  Graph graph = b.Finish(outputs);
  for (size_t i = 0; i < outputs.size(); ++i) graph.values[outputs[i]].name = "out" + std::to_string(i);
  const std::vector<std::byte> bytes = Write(graph);
  std::FILE* file = std::fopen((name + ".tosa").c_str(), "wb");
  if (!file || std::fwrite(bytes.data(), bytes.size(), 1, file) != 1 || std::fclose(file) != 0) std::abort();
}

// Reverses the last axis, so that a mistake in layout or packing shows.
void SaveReverse(const std::string& name, DType type, const Shape& shape, const std::string& input = "x") {
  Save(name, [&](Builder& b) -> Values {
    return {b(Op::kReverse, {b.Input(type, shape, input)}, {.axis = static_cast<int32_t>(shape.size()) - 1})};
  });
}

void SaveValid() {
  Save("pair", [](Builder& b) -> Values {
    const ValueId x = b.Input(kFp32, {2, 3}, "a"), y = b.Input(kFp32, {2, 3}, "b");
    return {b(Op::kSub, {x, y}), b(Op::kMul, {x, y})};
  });
  Save("quotient", [](Builder& b) -> Values {
    const ValueId x = b.Input(kInt32, {2, 3, 5}, "x");
    return {b(Op::kIntDiv, {x, x})};
  });
  Save("scalar", [](Builder& b) -> Values { return {b(Op::kAbs, {b.Input(kFp32, {}, "x")})}; });
  for (const DType type : {kBool, kInt8, kInt16, kInt32, kFp32, kFp16, kBf16, kFp8E4M3, kFp8E5M2}) {
    SaveReverse("reverse_" + std::string(Name(type)), type, {2, 3, 5});
  }
  SaveReverse("reverse_long", kInt32, {100'000});
  SaveReverse("odd_name", kFp32, {2, 3, 5}, "x=\"\\\n\033[31m\xff");
  for (const DType type : {kInt4, kInt48}) {
    Save("identity_" + std::string(Name(type)),
         [&](Builder& b) -> Values { return {b(Op::kIdentity, {b.Input(type, {3, 5}, "x")})}; });
  }
  Save("two_products", [](Builder& b) -> Values {
    const ValueId x = b.Input(kFp32, {1, 32, 32}, "x"), w = b.Input(kFp32, {1, 32, 32}, "w");
    return {b(Op::kMatMul, {b(Op::kMatMul, {x, w}), w})};
  });
  // Over a minute's work for a software driver, with no loop.
  Save("long_products", [](Builder& b) -> Values {
    const ValueId x = b.Input(kFp32, {1, 2048, 2048}, "x");
    ValueId product = x;
    for (int i = 0; i < 256; ++i) product = b(Op::kMatMul, {product, x});
    return {product};
  });
  // Larger than a guest's frame. operands.py has the same weights.
  Save("dense", [](Builder& b) -> Values {
    const auto counted = [&](const Shape& shape, int period) {
      std::vector<double> numbers(Count(shape).Pin());
      for (int i = 0; double& number : numbers) number = i++ % period - period / 2.0;
      return b.Constant(kFp32, shape, numbers);
    };
    const ValueId x = b.Input(kFp32, {1, 4, 256}, "x"),
                  weights = b.Transpose(counted({1, 1280, 256}, 251), {0, 2, 1});
    const ValueId biased = b(Op::kAdd, {b(Op::kMatMul, {x, weights}), counted({1, 1, 1280}, 7)});
    return {b(Op::kSub, {biased, counted({1, 4, 1280}, 13)})};
  });
  Save("many_kernels", [](Builder& b) -> Values {
    Values outputs;
    for (int64_t size = 2; size < 130; ++size) {
      outputs.push_back(b(Op::kReverse, {b.Input(kFp32, {size})}, {.axis = 0}));
    }
    return outputs;
  });
  Save("running_sum", [](Builder& b) -> Values {
    const uint32_t total = b.AddVariable("total", kFp32, {2}, {10});
    const ValueId sum = b(Op::kAdd, {b.ReadVariable(total), b.Input(kFp32, {2}, "x")});
    b.WriteVariable(total, sum);
    return {sum};
  });
  // Counts down to zero, slowly enough for a timeout to come before the limit on turns.
  Save("countdown", [](Builder& b) -> Values {
    const ValueId n = b.Input(kInt32, {}, "n"), ballast = b.Input(kFp32, {1, 64, 64}, "ballast");
    return b.While(
        {n, ballast},
        [&](const Values& v) -> Values { return {b(Op::kGreater, {v[0], b.Constant(kInt32, {}, {0})})}; },
        [&](const Values& v) -> Values {
          return {b(Op::kSub, {v[0], b.Constant(kInt32, {}, {1})}), b(Op::kMatMul, {v[1], v[1]})};
        });
  });
  Save("long_kernel", [](Builder& b) -> Values {
    ValueId x = b.Input(kFp32, {16}, "x");
    for (int i = 0; i < 1400; ++i) x = b.Slice(b.Pad(x, {1, 0}), {0}, {16});
    return {x};
  });
}

void SaveRefused() {
  Save("two_faults", [](Builder& b) -> Values {
    const ValueId x = b.Input(kFp32, {2, 3}, "x");
    return {b(Op::kAdd, {x, b.Input(kFp32, {2, 4}, "wide")}),
            b(Op::kSub, {x, b.Input(kInt32, {2, 3}, "ints")})};
  });
  Save("custom", [](Builder& b) -> Values {
    return {b(Op::kCustom, {b.Input(kFp32, {2}, "x")}, {.custom_name = "warp"})};
  });
  // Past the default limit on operators. It reverses its input.
  Save("deep", [](Builder& b) -> Values {
    ValueId x = b.Input(kFp32, {2, 3, 5}, "x");
    for (int i = 0; i < 26'001; ++i) x = b(Op::kReverse, {x}, {.axis = 2});
    return {x};
  });
  Save("wide_concat",
       [](Builder& b) -> Values { return {b(Op::kConcat, Values(257, b.Input(kFp32, {1})))}; });
  SaveReverse("too_large", kFp32, {1 << 20, 1 << 20});
}

}  // namespace
}  // namespace tosavk::tosa

int main() {
  tosavk::tosa::SaveValid();
  tosavk::tosa::SaveRefused();
}
