// What a file can ask of the checks at run time. Other tools see only ordinary operators.
#pragma once

#include <string_view>

#include "tosa/graph.h"
#include "tosavk/error.h"

namespace tosavk::tosa {

// If an operator whose location starts with this fails its check, the rest of the location is the message.
inline constexpr std::string_view kCauseMark = "tosavk-check:1:";

// Asks for an error, in place of an infinity, where a finite value is too large for FP16.
void MarkOverflowAsError(Graph& graph);

Result<bool> OverflowIsError(const Graph& graph);

}  // namespace tosavk::tosa
