// Bytes that are equal exactly when the things added to them are, for looking up what was made before.
#pragma once

#include <string>

#include "compiler/ir/program.h"

namespace tosavk::compiler {

struct Key {
  std::string bytes;

  void Add(const auto&... numbers) { (AddOne(numbers), ...); }

  // What the node does with its operands, but not which they are, nor when or where it runs.
  void AddWork(const Node& node);

 private:
  template <typename Number>
  void AddOne(const Number& number) {
    const auto word = static_cast<int64_t>(number);
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  void AddOne(const Size& size) {
    const auto [expression, value] = size.id();
    Add(expression, value);
  }
};

}  // namespace tosavk::compiler
