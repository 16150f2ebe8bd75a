// Any bytes are refused, or give an array that survives being written and read again.
#include "cli/npy.h"
#include "tests/fuzz/harness.h"

using namespace tosavk;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Result<cli::Array> array = cli::ParseNpy({reinterpret_cast<const char*>(data), size});
  if (!array) return 0;
  const Result<cli::Array> again = cli::ParseNpy(cli::WriteNpy(*array));
  if (!again || again->shape != array->shape || again->data != array->data) {
    fuzz::Found(cli::FormatType(*array) + " changes when it is written");
  }
  return 0;
}
