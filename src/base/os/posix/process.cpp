#include "base/os/process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/result.h"

namespace tosavk::os {
namespace {

[[noreturn]] void RunAsChild(const Isolator::Step& step, size_t number, int pipe) noexcept {
  const Isolator::Answer answer = step(number);
  dprintf(pipe, "%s", answer.text.c_str());
  _exit(answer.status);
}

}  // namespace

// A kernel's release may end in a name that its builder gave it.
std::string SystemName() {
  utsname system{};
  uname(&system);
  const std::string_view release(system.release, std::strspn(system.release, "0123456789."));
  return Format("{} {} {}", +system.sysname, release, +system.machine);
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

Result<void*> LoadSymbol(const std::string& library, const char* symbol) {
  void* loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = loaded ? dlsym(loaded, symbol) : nullptr;
  if (!address) return Fail(ErrorCode::kRuntimeUnavailable, "{}", dlerror());
  return address;
}

void AtExit(void (*action)()) { std::atexit(action); }

void AtFork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

std::shared_ptr<void> HoldInterrupts() {
  sigset_t held, before;
  sigemptyset(&held);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&held, signal);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  return {nullptr, [before](void*) { pthread_sigmask(SIG_SETMASK, &before, nullptr); }};
}

std::vector<std::string> StartProgram(int argc, char** argv) {
  // A write past the file size limit must fail like any other, so that it is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  return {argv, argv + argc};
}

bool HasTerminal() { return isatty(STDERR_FILENO) != 0; }

Isolator::Isolator(Step step, std::chrono::seconds limit) : step_(std::move(step)), limit_(limit) {}

Result<Isolator::Answer> Isolator::Run(size_t number) const {
  int ends[2];
  const pid_t child = pipe(ends) == 0 ? fork() : -1;
  if (child < 0)
    return Fail(ErrorCode::kExternal, "cannot start a process: {}", std::generic_category().message(errno));
  if (child == 0) {
    alarm(static_cast<unsigned>(limit_.count()));
    RunAsChild(step_, number, ends[1]);
  }
  close(ends[1]);
  std::string text;
  char block[4096];
  for (ssize_t bytes; (bytes = read(ends[0], block, sizeof block)) > 0;) text.append(block, bytes);
  close(ends[0]);

  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status)) return Answer{WEXITSTATUS(status), text};
  if (WTERMSIG(status) == SIGALRM)
    return Fail(ErrorCode::kDeadlineExpired, "no answer in {} s", limit_.count());
  return Fail(ErrorCode::kDeviceLost, "crashed with signal {}", WTERMSIG(status));
}

}  // namespace tosavk::os
