// A loaded model whose inputs and outputs stay on the device.
#pragma once

#include "cli/job.h"

namespace tosavk::cli {

struct Subject {
  Session session;
  std::vector<Tensor> inputs, outputs;
  Timeout timeout;
};

// An input that the job lacks is random.
Result<Subject> Prepare(const Session& session, const Job& job, Timeout timeout);

// Floats for floats, and codes for codes.
Result<std::vector<HostTensor>> ReadOutputs(const Subject& subject, const Job& job);

}  // namespace tosavk::cli
