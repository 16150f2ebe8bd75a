// A verified graph is refused, or gives a plan that passes the plan check. An input is a .tosa file or,
// failing that, the choices of the generator.
#include "compiler/compile.h"
#include "tests/compiler/devices.h"
#include "tests/fuzz/generator.h"
#include "tests/fuzz/harness.h"
#include "tosa/verifier.h"

using namespace tosavk;

namespace {

// Shows whether the inputs reach the compiler at all.
struct Tally {
  size_t invalid = 0, refused = 0, planned = 0;
  ~Tally() { std::fprintf(stderr, "invalid %zu, refused %zu, planned %zu\n", invalid, refused, planned); }
} tally;

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<zoo::DeviceRecord> devices = zoo::Devices();
  if (size < 2) return -1;
  const Result<tosa::Graph> file = fuzz::ReadFile({data, size});
  const std::optional<tosa::Graph> graph = file ? *file : fuzz::Generate({data, size - 2});
  if (!graph || !tosa::Verify(*graph, {}).empty()) {
    ++tally.invalid;
    return -1;
  }

  const zoo::DeviceRecord& device = devices[data[size - 1] % devices.size()];
  const int mode = data[size - 2] % 8;
  // A low limit on dispatches keeps a huge kernel, cut into pieces, from taking all the time.
  const Result<compiler::Plan> plan = compiler::Compile(
      *graph, device.caps, {.fusion = mode != 1, .poison = mode == 2, .limits = {.max_dispatches = 2000}});
  if (!plan) {
    ++tally.refused;
    const ErrorCode code = plan.error().code;
    if (code != ErrorCode::kResourceLimit && code != ErrorCode::kUnsupported)
      fuzz::Found(plan.error().message);
    return 0;
  }
  ++tally.planned;
  if (const Result<> checked = CheckPlan(*plan, device.caps); !checked) {
    fuzz::Found(device.name + ": " + checked.error().message);
  }
  return 0;
}
