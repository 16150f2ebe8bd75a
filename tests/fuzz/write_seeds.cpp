// Writes the graphs from which the fuzzers start into the current folder.
#include <fstream>
#include <random>

#include "tests/compiler/zoo.h"
#include "tests/fuzz/generator.h"
#include "tosa/writer.h"

using namespace tosavk;

namespace {

constexpr int kGenerated = 200;

void Save(const std::string& name, const tosa::Graph& graph) {
  const std::vector<std::byte> bytes = tosa::Write(graph);
  std::ofstream file(name + ".tosa", std::ios::binary);
  if (!file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes))) std::abort();
}

}  // namespace

int main() {
  for (const zoo::Sample& sample : zoo::Samples()) Save(sample.name, sample.graph);
  // These bring the rarer operators, control flow and variables.
  std::mt19937 random(0);
  for (int i = 0; i < kGenerated; ++i) {
    std::vector<uint8_t> choices(8 + random() % 32);
    for (uint8_t& choice : choices) choice = static_cast<uint8_t>(random());
    if (const auto graph = fuzz::Generate(choices)) Save("generated" + std::to_string(i), *graph);
  }
}
