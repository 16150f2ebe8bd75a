// Where in the user's Python a node came from.
#pragma once

#include <string>
#include <string_view>

namespace tosavk::onnx {

// "model.py:12: y = x.nonzero()", from the stack trace that PyTorch's exporters keep: its innermost frame
// outside PyTorch itself. Empty if the text holds none.
std::string SourceLine(std::string_view trace);

}  // namespace tosavk::onnx
