#include <filesystem>

#include "cli/files.h"
#include "cli/setup.h"

namespace tosavk::cli {

Outcome<> ConvertCommand(const Options& options) {
  ModelOptions model_options = TRY(ModelOptionsOf(options));
  model_options.keep_types = false;
  const Model model = TRY(BlameModel(options.model, Model::Open(options.model, model_options)));
  if (!model.IsOnnx()) return WrongCall("{:?} is a TOSA file already", options.model);
  std::error_code ignored;
  if (std::filesystem::equivalent(options.model, options.destination, ignored))
    return WrongCall("{:?} is the model itself", options.destination);
  TRY(RequireFixed(model));
  const std::span<const std::byte> graph = TRY(BlameModel(options.model, model.ToTosa()));
  TRY(WriteFile(options.destination, graph));
  // Those of an earlier export do not fit this graph.
  std::filesystem::remove(options.destination + ".scales.json", ignored);
  return {};
}

}  // namespace tosavk::cli
