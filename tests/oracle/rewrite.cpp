// tosa_rewrite IN OUT: reads a graph and writes it again.
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "tosa/reader.h"
#include "tosa/writer.h"

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  auto bytes = std::make_shared<std::vector<std::byte>>(std::filesystem::file_size(argv[1]));
  std::ifstream(argv[1], std::ios::binary).read(reinterpret_cast<char*>(bytes->data()), std::ssize(*bytes));
  const auto graph = tosavk::tosa::Read(bytes);
  if (!graph) {
    std::puts(graph.error().message.c_str());
    return 1;
  }
  const std::vector<std::byte> file = tosavk::tosa::Write(*graph);
  std::ofstream out(argv[2], std::ios::binary);
  return out.write(reinterpret_cast<const char*>(file.data()), std::ssize(file)).flush() ? 0 : 1;
}
