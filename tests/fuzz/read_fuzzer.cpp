// Any bytes are read and verified, or refused.
#include "tests/fuzz/harness.h"
#include "tosa/verifier.h"

using namespace tosavk;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Result<tosa::Graph> graph = fuzz::ReadFile({data, size});
  if (!graph || !tosa::Verify(*graph, {}).empty()) return 0;
  const std::vector<Error> errors = tosa::Verify(*graph, tosa::InferTarget(*graph));
  if (!errors.empty()) fuzz::Found("a valid graph fails under its inferred target: " + errors[0].message);
  return 0;
}
