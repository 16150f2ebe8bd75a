// What the handles of one Device share.
#pragma once

#include <mutex>
#include <variant>
#include <vector>

#include "base/origin.h"
#include "tosavk/session.h"

namespace tosavk {

struct Device::State {
  using Object = std::variant<Event, Buffer, Program>;

  // Releases the object now or, if a pending run holds it, in a later Collect. So no destructor waits.
  // An owner is made before its object, so that nothing can fail in between; zero is then ignored.
  void Release(Object object);
  void Collect();

  std::unique_ptr<Backend> backend;  // Its destructor releases whatever is left.
  Context context{};
  Queue queue{};
  MemoryDomain domain = MemoryDomain::kDevice;
  ProgramLimits limits;

  const Origin origin;
  std::mutex mutex;
  std::vector<Object> held;  // In order of release, so an event comes before what it holds.
};

}  // namespace tosavk
