// Any bytes are refused, or become valid TOSA: with fixed sizes or symbolic ones, and in each of the first
// stages.
#include <algorithm>

#include "base/element_count.h"
#include "base/shape_env.h"
#include "onnx/import.h"
#include "tests/fuzz/harness.h"
#include "tosa/verifier.h"
#include "tosa/writer.h"

using namespace tosavk;

namespace {

constexpr int kMaxStages = 6;

// Each dynamic size and each number that is read has `value`.
std::vector<tosa::Shape> ShapesOf(const onnx::NextStage& stage, int64_t value, ShapeEnv* env) {
  const auto open = [&] { return env ? env->AddDimension("", value) : Size(value); };
  std::vector<tosa::Shape> shapes;
  for (const Port& input : stage.tensors) {
    tosa::Shape& shape = shapes.emplace_back();
    for (const int64_t size : input.shape) shape.push_back(size == kOpenSize ? open() : size);
  }
  for (const Port& input : stage.numbers)
    std::ranges::generate(shapes.emplace_back(ElementCount(input.shape)), open);
  return shapes;
}

void RequireValid(const Result<tosa::Graph>& graph) {
  const std::vector<Error> errors = graph ? tosa::Verify(*graph, {}) : std::vector{graph.error()};
  if (!errors.empty() && errors[0].code != ErrorCode::kResourceLimit)
    fuzz::Found("the importer wrote invalid TOSA: " + errors[0].message);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = std::as_bytes(std::span(data, size));
  onnx::Options options{.floats = size % 4 == 0 ? DType::kFp16 : DType::kFp32, .keep_types = size % 8 != 0};
  const auto parsed = onnx::Parse(tosa::Share({file.begin(), file.end()}), "", options);
  if (!parsed) return 0;
  onnx::NextStage stage{.file = parsed->file, .tensors = parsed->inputs};
  for (int index = 0; index < kMaxStages; ++index) {
    if (size % 3 == 0) options.env = std::make_shared<ShapeEnv>();
    const std::vector<tosa::Shape> shapes = ShapesOf(stage, 3, options.env.get());
    Result<onnx::Imported> imported = onnx::Import(*stage.file, shapes, options);
    if (!imported) {
      if (imported.error().message.empty()) fuzz::Found("a refusal names no cause");
      return 0;
    }
    if (imported->inputs.size() != stage.tensors.size())
      fuzz::Found("the graph has other inputs than the model");
    if (!imported->outputs.empty()) {
      if (tosa::EstimateFileBytes(imported->graph) > ProgramLimits().max_artifact_bytes) return 0;
      // A file has no form for symbolic sizes.
      RequireValid(options.env ? std::move(imported->graph)
                               : tosa::Read(tosa::Share(tosa::Write(imported->graph))));
    }
    if (!imported->next) break;
    stage = *imported->next;
  }
  return 0;
}
