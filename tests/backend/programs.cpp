#include "tests/backend/programs.h"

#include "tosa/target.h"
#include "tosa/writer.h"

namespace tosavk::test {

using tosa::Builder;
using tosa::Op;
using tosa::ValueId;

File FileOf(const tosa::Graph& graph) { return tosa::Write(graph); }

ArtifactRef Artifact(const ByteSource& payload, uint64_t resident_bytes) {
  return {.target = tosa::ToWords({}), .payload = payload, .resident_bytes = resident_bytes};
}

File SubtractFile(int64_t count) {
  Builder b;
  const ValueId x = b.Input(DType::kInt32, {count}), y = b.Input(DType::kInt32, {count});
  return FileOf(b.Finish({b(Op::kSub, {x, y})}));
}

File TwoStageFile() {
  Builder b;
  const ValueId x = b.Input(DType::kInt32, {2, 4});
  const ValueId columns = b(Op::kReduceSum, {x}, {.axis = 0});
  return FileOf(b.Finish({b(Op::kSub, {x, b(Op::kReduceSum, {columns}, {.axis = 1})})}));
}

File CountdownFile() {
  Builder b;
  const ValueId n = b.Input(DType::kInt32, {1});
  const ValueId zero = b.Constant(DType::kInt32, {1}, {0}), one = b.Constant(DType::kInt32, {1}, {1});
  const auto condition = [&](const Builder::Values& v) -> Builder::Values {
    return {b(Op::kLogicalNot, {b(Op::kEqual, {v[0], zero})})};
  };
  const auto body = [&](const Builder::Values& v) -> Builder::Values {
    return {b(Op::kSub, {v[0], one}), b(Op::kAdd, {v[1], v[0]})};
  };
  return FileOf(b.Finish({b.While({n, zero}, condition, body)[1]}));
}

File TotalFile() {
  Builder b;
  const ValueId x = b.Input(DType::kInt32, {1});
  const uint32_t total = b.AddVariable("total", DType::kFp32, {1}, {100});
  const ValueId sum = b(Op::kAdd, {b.ReadVariable(total), b.Cast(x, DType::kFp32)});
  b.WriteVariable(total, sum);
  return FileOf(b.Finish({b.Cast(sum, DType::kInt32)}));
}

}  // namespace tosavk::test
