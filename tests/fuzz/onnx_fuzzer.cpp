// Any bytes are refused, or become valid TOSA.
#include <algorithm>

#include "onnx/import.h"
#include "tests/fuzz/harness.h"
#include "tosa/verifier.h"
#include "tosa/writer.h"

using namespace tosavk;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = std::as_bytes(std::span(data, size));
  const onnx::Options options{.floats = size % 4 == 0 ? DType::kFp16 : DType::kFp32,
                              .keep_types = size % 8 != 0};
  const auto parsed = onnx::Parse(tosa::Share({file.begin(), file.end()}), "", options);
  if (!parsed) return 0;
  std::vector<tosa::Shape> shapes;
  for (const Port& input : parsed->inputs)
    std::ranges::replace(shapes.emplace_back(SizesOf(input.shape)), kOpenSize, 3);
  Result<onnx::Imported> imported = onnx::Import(*parsed->file, shapes, options);
  if (!imported) {
    if (imported.error().message.empty()) fuzz::Found("a refusal names no cause");
    return 0;
  }
  if (tosa::EstimateFileBytes(imported->graph) > ProgramLimits().max_artifact_bytes) return 0;
  const auto graph = tosa::Read(tosa::Share(tosa::Write(imported->graph)));
  const std::vector<Error> errors = graph ? tosa::Verify(*graph, {}) : std::vector{graph.error()};
  if (!errors.empty() && errors[0].code != ErrorCode::kResourceLimit)
    fuzz::Found("the importer wrote invalid TOSA: " + errors[0].message);
  if (graph && graph->blocks[0].inputs.size() != shapes.size())
    fuzz::Found("the graph has other inputs than the model");
  return 0;
}
