// The process and its surroundings, alike on Linux, macOS and Windows. Text is UTF-8 on Windows.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tosavk/error.h"

namespace tosavk::os {

// Such as "Linux 6.1.0 x86_64".
std::string SystemName();
// Empty if the variable is not set.
std::string Environment(const char* name);
// Where this user's programs keep their caches. Empty if there is no such place.
std::string UserCacheFolder();

// Where the Vulkan loader may be, in order.
std::span<const char* const> VulkanLoaders();
// Says what to install to have Vulkan.
std::string_view VulkanAdvice();
// Loads a library for good. Fails with kRuntimeUnavailable.
Result<void*> LoadSymbol(const std::string& library, const char* symbol);

// A hint, for whole huge pages that are not yet touched.
void AdviseHugePages(std::span<std::byte> room);

// `action` runs at exit while other threads still do, and before the handlers of libraries loaded by now.
void AtExit(void (*action)());
// As `pthread_atfork`, where there are forks.
void AtFork(void (*before)(), void (*in_parent)(), void (*in_child)());
// Holds back Ctrl-C and other requests to end, until this thread drops the result.
std::shared_ptr<void> HoldInterrupts();

// For `main`: gives the arguments, and prepares the standard streams and signals.
std::vector<std::string> StartProgram(int argc, char** argv);
// Whether standard error is a terminal. If so, it now takes escape sequences.
bool HasTerminal();

// Runs steps in processes of their own. Windows cannot fork, so there the program starts again with the same
// arguments, and the constructor runs the step and exits. So it must come before the program has any effect.
class Isolator {
 public:
  struct Answer {
    int status = 0;  // From 0 to 255.
    std::string text;
  };
  using Step = std::function<Answer(size_t number)>;

  Isolator(Step step, std::chrono::seconds limit);

  // Fails if the step cannot start, takes too long or crashes.
  Result<Answer> Run(size_t number) const;

 private:
  Step step_;
  std::chrono::seconds limit_;
};

}  // namespace tosavk::os
