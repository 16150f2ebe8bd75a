// Tells a forked child from the process that made an object. The child has the object's memory, but not
// the threads that serve it or would release its locks, so it must neither use nor destroy it.
#pragma once

#include <cstdint>

#include "tosavk/error.h"

namespace tosavk {

class Origin {
 public:
  Origin();

  bool IsInherited() const;
  // Fails if it is, and says what to do.
  Result<> RequireOwn() const;

 private:
  uint64_t forks_;
};

}  // namespace tosavk
