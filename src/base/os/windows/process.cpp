#include "base/os/process.h"

#include "base/os/windows/native.h"
// Only after windows.h.
#include <fcntl.h>
#include <io.h>
#include <shellapi.h>

#include <cstdio>
#include <cstring>
#include <sstream>
#include <thread>

#include "base/result.h"

// The list of the whole process, which `exit` runs. A DLL's `atexit` has a list of its own, which runs only
// after all other threads have been killed, with whatever locks they held.
extern "C" int _crt_atexit(void (*action)());

namespace tosavk::os {
namespace {

// Tells a program that was started again which step to run, and the handle of the pipe for its answer.
constexpr const char* kStepVariable = "TOSAVK_STEP";
constexpr DWORD kTookTooLong = WAIT_TIMEOUT;

// Ctrl-C starts a thread, which calls the latest handler first.
SRWLOCK interrupts = SRWLOCK_INIT;

BOOL WINAPI WaitWhileHeld(DWORD) {
  AcquireSRWLockExclusive(&interrupts);
  ReleaseSRWLockExclusive(&interrupts);
  return FALSE;
}

[[noreturn]] void RunAsChild(const Isolator::Step& step, size_t number, HANDLE pipe) noexcept {
  const Isolator::Answer answer = step(number);
  DWORD written = 0;
  WriteFile(pipe, answer.text.data(), static_cast<DWORD>(answer.text.size()), &written, nullptr);
  TerminateProcess(GetCurrentProcess(), answer.status);
  std::unreachable();
}

std::unexpected<Error> CannotStart() {
  return Fail(ErrorCode::kExternal, "cannot start a process: {}",
              std::make_error_code(LastError().error()).message());
}

}  // namespace

// GetVersionEx answers by the program's manifest.
std::string SystemName() {
  OSVERSIONINFOW version{.dwOSVersionInfoSize = sizeof version};
  if (const Result<void*> call = LoadSymbol("ntdll.dll", "RtlGetVersion"))
    reinterpret_cast<LONG(WINAPI*)(OSVERSIONINFOW*)>(*call)(&version);
  return Format("Windows {}.{}.{} {}", version.dwMajorVersion, version.dwMinorVersion, version.dwBuildNumber,
                Environment("PROCESSOR_ARCHITECTURE"));
}

std::string Environment(const char* name) {
  const std::wstring wide(name, name + std::strlen(name));
  return Narrow(
      Filled([&](wchar_t* out, DWORD size) { return GetEnvironmentVariableW(wide.c_str(), out, size); }));
}

std::string UserCacheFolder() { return Environment("LOCALAPPDATA"); }

std::span<const char* const> VulkanLoaders() {
  static constexpr const char* kLoaders[] = {"vulkan-1.dll"};
  return kLoaders;
}

std::string_view VulkanAdvice() {
  return "install the graphics driver for Windows from AMD, Intel or NVIDIA, which brings Vulkan with it";
}

// A bare name is looked for beside the program and in System32, and never in the current folder or the PATH.
Result<void*> LoadSymbol(const std::string& library, const char* symbol) {
  const Path path = library;
  const HMODULE loaded = path.has_parent_path()
                             ? LoadLibraryExW(Absolute(path).c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH)
                             : LoadLibraryExW(path.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (!loaded)
    return Fail(ErrorCode::kRuntimeUnavailable, "{} does not load (error {})", library, GetLastError());
  const FARPROC address = GetProcAddress(loaded, symbol);
  if (!address) return Fail(ErrorCode::kRuntimeUnavailable, "{} has no {}", library, symbol);
  return reinterpret_cast<void*>(address);
}

// Large pages need a privilege that users lack.
void AdviseHugePages(std::span<std::byte>) {}

void AtExit(void (*action)()) {
  HMODULE module = nullptr;  // It must stay loaded until then.
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(action), &module);
  _crt_atexit(action);
}

void AtFork(void (*)(), void (*)(), void (*)()) {}

// Handlers cannot change while one runs, so that is never tried with the lock held.
std::shared_ptr<void> HoldInterrupts() {
  SetConsoleCtrlHandler(WaitWhileHeld, TRUE);
  AcquireSRWLockShared(&interrupts);
  return {nullptr, [](void*) {
            ReleaseSRWLockShared(&interrupts);
            SetConsoleCtrlHandler(WaitWhileHeld, FALSE);
          }};
}

// `argv` is in the system's code page, which lacks most scripts.
std::vector<std::string> StartProgram(int, char**) {
  // Or each line would gain a carriage return.
  for (FILE* stream : {stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  int count = 0;
  const Local<wchar_t*> wide(CommandLineToArgvW(GetCommandLineW(), &count));
  std::vector<std::string> arguments;
  for (const wchar_t* argument : std::span(wide.get(), count)) arguments.push_back(Narrow(argument));
  return arguments;
}

bool HasTerminal() {
  const HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  return GetConsoleMode(console, &mode) && SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

Isolator::Isolator(Step step, std::chrono::seconds limit) : step_(std::move(step)), limit_(limit) {
  size_t number = 0;
  uintptr_t pipe = 0;
  if (!(std::istringstream(Environment(kStepVariable)) >> number >> pipe)) return;
  SetErrorMode(SEM_NOGPFAULTERRORBOX);  // A crash is the parent's to report.
  std::thread([limit] {
    std::this_thread::sleep_for(limit);
    TerminateProcess(GetCurrentProcess(), kTookTooLong);
  }).detach();
  RunAsChild(step_, number, reinterpret_cast<HANDLE>(pipe));
}

Result<Isolator::Answer> Isolator::Run(size_t number) const {
  HANDLE ends[2];
  if (!CreatePipe(&ends[0], &ends[1], nullptr, 0)) return CannotStart();
  const Handle reading(ends[0]);
  Handle writing(ends[1]);
  SetHandleInformation(writing.get(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);

  const std::wstring program =
      Filled([](wchar_t* out, DWORD size) { return GetModuleFileNameW(nullptr, out, size); });
  std::wstring command = GetCommandLineW();
  STARTUPINFOW startup{.cb = sizeof startup};
  PROCESS_INFORMATION started;
  SetEnvironmentVariableA(kStepVariable,
                          Format("{} {}", number, reinterpret_cast<uintptr_t>(ends[1])).c_str());
  const BOOL has_started = CreateProcessW(program.c_str(), command.data(), nullptr, nullptr, TRUE, 0, nullptr,
                                          nullptr, &startup, &started);
  SetEnvironmentVariableA(kStepVariable, nullptr);
  if (!has_started) return CannotStart();
  const Handle child(started.hProcess), thread(started.hThread);
  writing.reset();

  std::string text;
  char block[4096];
  for (DWORD bytes; ReadFile(reading.get(), block, sizeof block, &bytes, nullptr);) text.append(block, bytes);
  DWORD status = 0;
  WaitForSingleObject(child.get(), INFINITE);
  GetExitCodeProcess(child.get(), &status);
  if (status == kTookTooLong) return Fail(ErrorCode::kDeadlineExpired, "no answer in {} s", limit_.count());
  // `abort` gives a small status too.
  if (status > 255 || (status != 0 && text.empty()))
    return Fail(ErrorCode::kDeviceLost, "crashed with status {:#x}", status);
  return Answer{static_cast<int>(status), text};
}

}  // namespace tosavk::os
