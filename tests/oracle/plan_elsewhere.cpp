// plan_elsewhere FILE...: prints what is wrong with each graph's plans for devices that we do not own.
#include <cstdio>

#include "base/result.h"
#include "bench/files.h"
#include "tests/kernels/other_devices.h"
#include "tosa/reader.h"
#include "tosa/verifier.h"

using namespace tosavk;

static std::vector<std::string> FaultsOf(const char* path) {
  const auto graph = tosa::Read(tosa::Share(bench::ReadFile(path)));
  if (!graph) return {graph.error().message};
  if (const std::vector<Error> errors = tosa::Verify(*graph, {}); !errors.empty()) return {errors[0].message};
  return compiler::FaultsOnOtherDevices(*graph);
}

int main(int argc, char** argv) {
  int status = argc > 1 ? 0 : 2;
  for (const char* path : std::span(argv + 1, argv + argc)) {
    for (const std::string& fault : FaultsOf(path)) {
      fmt::print("{}: {}\n", path, fault);
      status = 1;
    }
  }
  return status;
}
