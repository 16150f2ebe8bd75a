// write_kernels RECORD WITHOUT FOLDER FILE...: plans each model for a record in tests/compiler/devices.h,
// less the features in WITHOUT, and writes each distinct kernel to FOLDER as SPIR-V.
#include <fstream>
#include <set>

#include "backend/model.h"
#include "base/result.h"
#include "bench/must.h"
#include "compiler/compile.h"
#include "tests/compiler/devices.h"
#include "tosavk/model_file.h"
#include "vulkan/glsl.h"

using namespace tosavk;
using bench::Must;

int main(int argc, char** argv) try {
  const std::vector<zoo::DeviceRecord> records = zoo::Devices();
  const auto record = std::ranges::find(records, argc > 4 ? argv[1] : "", &zoo::DeviceRecord::name);
  if (record == records.end()) return 2;
  const compiler::DeviceCaps caps = ApplyMask(record->caps, Must(compiler::ParseFeatureMask(argv[2])));
  std::set<std::string> seen;
  for (const char* path : std::span(argv + 4, argv + argc)) {
    const Model model = Must(Model::Open(path));
    const compiler::Plan plan = Must(Compile(Must(backend::ReadArtifact(model.artifact(), {})), caps));
    for (const compiler::Kernel& kernel : plan.kernels) {
      if (!seen.insert(kernel.source).second) continue;
      const std::vector<uint32_t> words = Must(vulkan::CompileGlsl(kernel, /*validate=*/false));
      std::ofstream(Format("{}/{}-{}.spv", argv[3], kernel.family, seen.size()), std::ios::binary)
          .write(reinterpret_cast<const char*>(words.data()), std::ssize(std::as_bytes(std::span(words))));
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
