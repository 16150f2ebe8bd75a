// Bytes that are equal exactly when the things added to them are, for looking up what was made before.
#pragma once

#include <string>

#include "compiler/ir/program.h"

namespace tosavk::compiler {

struct Key {
  std::string bytes;

  void Add(auto... numbers) {
    const int64_t words[] = {static_cast<int64_t>(numbers)...};
    bytes.append(reinterpret_cast<const char*>(words), sizeof words);
  }

  // What the node does with its operands, but not which they are, nor when or where it runs.
  void AddWork(const Node& node);
};

}  // namespace tosavk::compiler
