// What LoadProgram costs the host, for graphs that grow and for graphs past each default limit:
// bench_limits [PART OF A NAME]. Each load may map 1 GiB more than the open device had. The exit status
// is 1 if a graph was not loaded or refused as it should be.
#include <malloc.h>
#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/result.h"
#include "process_memory.h"
#include "tests/compiler/costly.h"
#include "tosa/target.h"
#include "tosa/writer.h"
#include "tosavk/backend.h"

namespace tosavk::bench {
namespace {

void CapMemory(rlim_t bytes) {
  const rlimit cap{bytes, RLIM_INFINITY};
  setrlimit(RLIMIT_DATA, &cap);
}

bool Measure(Backend& backend, Context context, const zoo::CostlyGraph& graph) {
  const std::vector<std::byte> file = tosa::Write(graph.make());
  // Should a graph slip past its limit, the driver must not run out of memory over it.
  const uint64_t retained = graph.refusal.empty() ? UINT64_MAX : 0;
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const uint64_t resident = MemoryBytes("VmRSS:");
  CapMemory(MemoryBytes("VmData:") + (1 << 30));

  const auto start = std::chrono::steady_clock::now();
  const Result<Program> program =
      backend.LoadProgram(context, {kTosaFormat, tosa::ToWords({}), SpanSource(file), retained});
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

  CapMemory(RLIM_INFINITY);
  const std::string outcome = program ? "loaded" : program.error().message;
  fmt::print("| {} | {:.3f} | {} | {} |\n", graph.name, took.count(),
             (MemoryBytes("VmHWM:") - resident) >> 20, outcome);
  std::fflush(stdout);
  if (program) return backend.UnloadProgram(*program) && graph.refusal.empty();
  return program.error().code == ErrorCode::kResourceLimit && !graph.refusal.empty() &&
         outcome.contains(graph.refusal);
}

Result<bool> MeasureAll(std::string_view wanted) {
  const char* device = std::getenv("TOSAVK_DEVICE");
  const auto backend = TRY(OpenBackend({.device = device ? device : "auto", .allow_software = true}));
  const Context context = TRY(backend->CreateContext());
  fmt::print("On {}\n\n| Graph | Seconds | MiB | Outcome |\n|---|---|---|---|\n",
             backend->Description().name);
  // The first load also starts glslang and the driver's compiler.
  bool right =
      Measure(*backend, context, {"first load", "", [] { return zoo::Chain().Reductions(2).Finish(); }});
  for (const auto& graphs : {zoo::GrowingGraphs(), zoo::GraphsPastALimit()}) {
    for (const zoo::CostlyGraph& graph : graphs) {
      if (graph.name.contains(wanted)) right &= Measure(*backend, context, graph);
    }
  }
  return right;
}

}  // namespace
}  // namespace tosavk::bench

int main(int argc, char** argv) {
  const tosavk::Result<bool> right = tosavk::bench::MeasureAll(argc > 1 ? argv[1] : "");
  if (!right) std::fprintf(stderr, "bench_limits: %s\n", right.error().message.c_str());
  return right.value_or(false) ? 0 : 1;
}
