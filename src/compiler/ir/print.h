// The IR as text, for people.
#pragma once

#include <string>

#include "compiler/ir/group.h"

namespace tosavk::compiler {

std::string_view Name(Combiner combiner);

// In parentheses unless it is a number or a symbol.
std::string Print(const Size& size);
std::string Print(const Program& program);
std::string Print(const KernelConfig& config);
// With the config of each, once it is `configured`.
std::string Print(const std::vector<Group>& groups, bool configured);

}  // namespace tosavk::compiler
