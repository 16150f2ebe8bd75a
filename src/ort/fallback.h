// A part in a session of ONNX Runtime's own, for the runs that tosavk cannot make.
//
// A part with dynamic sizes is first imported when it runs, and by then ONNX Runtime has let go of its nodes.
// A run may also pass a limit of the device, or be in a forked child. None of these may fail the program.
#pragma once

#include "ort/partition.h"

namespace tosavk::ort {

class Fallback {
 public:
  // If there are `refused` labels, the provider takes the rest of the nodes again. If not, all go to the CPU.
  Fallback(const tosa::SharedBytes& file, const Settings& settings, std::span<const std::string> refused);

  // Both lists are in the model's order. The results are on the host.
  std::vector<Ort::Value> Run(std::span<const OrtValue* const> inputs);

 private:
  Ort::Env env_;  // The process has only one, which this shares.
  Ort::Session session_{nullptr};
  std::vector<std::string> inputs_, outputs_;
};

}  // namespace tosavk::ort
