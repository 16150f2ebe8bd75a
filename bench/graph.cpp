// Writes the benchmark's small graphs: bench_graph FOLDER WORK TYPE SIZE...
// Constants come from FOLDER/constant_N.bin, and the graph goes to FOLDER/model.tosa.
#include <cstdio>
#include <map>
#include <string>

#include "base/result.h"
#include "files.h"
#include "tosa/builder.h"
#include "tosa/writer.h"

namespace tosavk::bench {
namespace {

using tosa::Op;
using tosa::Shape;
using tosa::ValueId;
using Values = tosa::Builder::Values;

class Recipes {
 public:
  Recipes(std::filesystem::path folder, DType type, Shape sizes)
      : folder_(std::move(folder)), type_(type), sizes_(std::move(sizes)) {}

  tosa::Graph Make(const std::string& work) {
    static const std::map<std::string, Values (Recipes::*)()> recipes = {
        {"linear", &Recipes::Linear},       {"matmul", &Recipes::Matmul},
        {"quantized", &Recipes::Quantized}, {"copy", &Recipes::Copy},
        {"pointwise", &Recipes::Pointwise}, {"transpose", &Recipes::Transpose},
        {"softmax", &Recipes::Softmax},     {"layernorm", &Recipes::LayerNorm},
        {"latency", &Recipes::Pointwise}};
    return b_.Finish((this->*recipes.at(work))());
  }

 private:
  ValueId NextConstant(DType type, Shape shape) {
    return b_.Bytes(type, std::move(shape), ReadFile(folder_ / Format("constant_{}.bin", constants_++)));
  }
  ValueId Number(double value) { return b_.Constant(type_, {1, 1}, {value}); }
  ValueId Rows() { return b_.Input(type_, sizes_); }
  ValueId Mean(ValueId x) {
    const ValueId sum = b_(Op::kReduceSum, {x}, {.axis = 1});
    return b_(Op::kMul, {sum, Number(1 / static_cast<double>(sizes_.at(1).Pin()))});
  }

  Values Product(ValueId right) {
    const ValueId left = b_.Input(type_, {1, sizes_.at(0), sizes_.at(2)});
    return {b_(Op::kMatMul, {left, right}, {}, type_ == DType::kInt8 ? DType::kInt32 : DType::kFp32)};
  }
  Values Linear() { return Product(NextConstant(type_, {1, sizes_.at(2), sizes_.at(1)})); }
  Values Matmul() { return Product(b_.Input(type_, {1, sizes_.at(2), sizes_.at(1)})); }

  Values Quantized() {
    constexpr int64_t kBlock = 32;
    const Size rows = sizes_.at(0);
    const Size columns = sizes_.at(1);
    const ValueId codes = NextConstant(DType::kInt8, {rows, columns / kBlock, kBlock});
    const ValueId scales = NextConstant(type_, {rows, columns / kBlock, 1});
    const ValueId weights = b_.Reshape(b_(Op::kMul, {b_.Cast(codes, type_), scales}), {1, rows, columns});
    return {b_(Op::kMatMul, {weights, b_.Input(type_, {1, columns, 1})}, {}, DType::kFp32)};
  }

  Values Copy() { return {b_(Op::kIdentity, {Rows()})}; }
  Values Transpose() { return {b_.Transpose(Rows(), {1, 0})}; }

  Values Pointwise() {
    const ValueId x = b_(Op::kAdd, {b_(Op::kMul, {Rows(), Number(1.5)}), Number(0.25)});
    return {b_.Clamp(b_(Op::kMul, {x, b_(Op::kSigmoid, {x})}), -0.125, 2)};
  }

  Values Softmax() {
    const ValueId x = Rows();
    const ValueId powers = b_(Op::kExp, {b_(Op::kSub, {x, b_(Op::kReduceMax, {x}, {.axis = 1})})});
    return {b_(Op::kMul, {powers, b_(Op::kReciprocal, {b_(Op::kReduceSum, {powers}, {.axis = 1})})})};
  }

  Values LayerNorm() {
    const ValueId x = Rows();
    const ValueId gain = NextConstant(type_, {1, sizes_.at(1)});
    const ValueId bias = NextConstant(type_, {1, sizes_.at(1)});
    const ValueId centred = b_(Op::kSub, {x, Mean(x)});
    const ValueId variance = Mean(b_(Op::kMul, {centred, centred}));
    const ValueId unit = b_(Op::kMul, {centred, b_(Op::kRsqrt, {b_(Op::kAdd, {variance, Number(1e-5)})})});
    return {b_(Op::kAdd, {b_(Op::kMul, {unit, gain}), bias})};
  }

  std::filesystem::path folder_;
  DType type_;
  Shape sizes_;
  tosa::Builder b_;
  int constants_ = 0;
};

void Main(const std::vector<std::string>& arguments) {
  const std::map<std::string, DType> types = {
      {"fp32", DType::kFp32}, {"fp16", DType::kFp16}, {"int8", DType::kInt8}};
  const std::filesystem::path folder = arguments.at(0);
  Shape sizes;
  for (size_t i = 3; i < arguments.size(); ++i) sizes.push_back(std::stoll(arguments[i]));
  Recipes recipes(folder, types.at(arguments.at(2)), sizes);
  WriteFile(folder / "model.tosa", tosa::Write(recipes.Make(arguments.at(1))));
}

}  // namespace
}  // namespace tosavk::bench

int main(int argc, char** argv) try {
  tosavk::bench::Main({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_graph: %s\n", error.what());
  return 1;
}
