// tosa_rewrite IN OUT: reads a graph and writes it again.
#include <cstdio>

#include "bench/files.h"
#include "tosa/reader.h"
#include "tosa/writer.h"

using namespace tosavk;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto graph = tosa::Read(tosa::Share(bench::ReadFile(argv[1])));
  if (!graph) {
    std::puts(graph.error().message.c_str());
    return 1;
  }
  bench::WriteFile(argv[2], tosa::Write(*graph));
}
