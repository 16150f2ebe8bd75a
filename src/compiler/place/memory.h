// Gives every stored tensor its place.
#pragma once

#include "base/shape_env.h"
#include "compiler/compile.h"
#include "compiler/place/lifetimes.h"
#include "compiler/weights/sharing.h"

namespace tosavk::compiler {

// Fills in the buffers, uploads and guards of `plan`. The result is indexed by TensorId. Until the plan is
// assembled, the position of an upload is an index into `steps`.
Result<std::vector<Range>> PlaceTensors(const Program& program, const std::vector<Step>& steps,
                                        const std::vector<Tensor>& tensors, const SharedWeights& shared,
                                        const SizeValues& values, const DeviceCaps& caps,
                                        const Options& options, Plan& plan);

// Places the inputs, outputs and intermediates of a placed plan for other sizes. `tensors` needs only those.
Result<> PlaceAgain(const std::vector<Tensor>& tensors, const SizeValues& values, const DeviceCaps& caps,
                    const Options& options, std::vector<Range>& ranges, Plan& plan);

// Each step's level, and where its results lie. For people.
std::string Print(const Program& program, const std::vector<Step>& steps, const std::vector<Range>& ranges);

}  // namespace tosavk::compiler
