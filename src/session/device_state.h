// What the handles of one Device share.
#pragma once

#include <mutex>
#include <variant>
#include <vector>

#include "backend/budget.h"
#include "base/origin.h"
#include "session/evictor.h"
#include "session/run_queue.h"
#include "tosavk/session.h"

namespace tosavk {

struct DeviceState {
  using Object = std::variant<Buffer, Program>;

  // Releases the object now or, if a pending run holds it, in a later Collect. So no destructor waits.
  // An owner is made before its object, so that nothing can fail in between; zero is then ignored.
  void Release(Object object);
  void Collect();

  // Calls `make` until it has room, or nothing is left to evict.
  template <typename Make>
  std::invoke_result_t<Make> WithRoom(const Make& make) {
    for (int round = 0;; ++round) {
      const uint64_t evicted = evictor.count();
      Collect();
      auto made = make();
      if (made || !backend::LacksRoom(made.error()) || round == Evictor::kRounds) return made;
      evictor.Evict(round);
      // What other threads have evicted meanwhile counts too.
      if (evictor.count() == evicted) return made;
    }
  }

  std::unique_ptr<Backend> backend;  // Its destructor releases whatever is left.
  Context context{};
  Queue queue{};
  RunQueue runs;
  Evictor evictor;
  MemoryDomain domain = MemoryDomain::kDevice;
  ProgramLimits limits;

  // A forked child must ask this before it takes any lock, which a thread that it lacks may hold.
  const Origin origin;
  std::mutex mutex;
  std::vector<Object> held;
};

}  // namespace tosavk
