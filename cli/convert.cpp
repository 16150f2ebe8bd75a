#include "cli/setup.h"
#include "session/outputs.h"

namespace tosavk::cli {

Outcome<> ConvertCommand(const Options& options) {
  ModelOptions model_options = TRY(ModelOptionsOf(options));
  model_options.keep_types = false;
  if (options.split) model_options.split = Split::kAlways;
  model_options.weights = TypeNamed(options.weights);
  TRY(CheckModelOutput(options.destination, options.split, {&options.model, 1}));
  const Model model = TRY(BlameModel(options.model, Model::Open(options.model, model_options)));
  if (!model.IsOnnx() && !options.split && options.weights.empty())
    return WrongCall("{:?} is a TOSA file already", options.model);
  TRY(RequireFixed(model.inputs()));
  return BlameModel(options.model, model.Save(options.destination));
}

}  // namespace tosavk::cli
