// An ONNX model whose weights never pass through the host's memory as a whole.
#pragma once

#include "tosavk/model_file.h"

namespace tosavk {

// As `Model::Open`, but large external data stays in its file, from which each load reads it. The result is
// only for loading, and must not be saved.
Result<Model> OpenToLoad(const std::string& path, const ModelOptions& options);

}  // namespace tosavk
