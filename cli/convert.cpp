#include <algorithm>
#include <filesystem>

#include "cli/files.h"
#include "cli/setup.h"

namespace tosavk::cli {

Outcome<> ConvertCommand(const Options& options) {
  ModelOptions model_options = TRY(ModelOptionsOf(options));
  model_options.keep_types = false;
  if (options.split) model_options.split = Split::kAlways;
  model_options.weights = TypeNamed(options.weights);
  const Model model = TRY(BlameModel(options.model, Model::Open(options.model, model_options)));
  if (!model.IsOnnx() && !options.split && options.weights.empty())
    return WrongCall("{:?} is a TOSA file already", options.model);
  std::error_code ignored;
  if (std::filesystem::equivalent(options.model, options.destination, ignored))
    return WrongCall("{:?} is the model itself", options.destination);
  TRY(RequireFixed(model));
  const std::vector<ModelFile> files = TRY(BlameModel(options.model, model.ToFiles()));
  TRY(WriteModel(options.destination, files));
  // Those of an earlier export do not fit this graph.
  if (const std::string scales = ".scales.json"; !std::ranges::contains(files, scales, &ModelFile::suffix))
    std::filesystem::remove(options.destination + scales, ignored);
  return {};
}

}  // namespace tosavk::cli
