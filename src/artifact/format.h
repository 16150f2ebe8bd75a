// The second artifact format, which carries what `Session` needs beyond the contract over the frozen
// protocol. docs/contract.md has its layout and its limits.
//
// An artifact is a short request. Whatever is large lies in buffers that it names, and so does the reply.
#pragma once

#include <optional>

#include "base/shape_env.h"
#include "tosavk/backend.h"

namespace tosavk::artifact {

inline constexpr uint32_t kFormat = 0x414b5654;  // "TVKA".
inline constexpr uint64_t kVersion = 1;

inline constexpr uint64_t kMaxRequestBytes = 64 << 10, kMaxSymbolsBytes = 8 << 20;

// Each is the method of Backend with that name. The first two make a program, and the others a placeholder
// that can only be unloaded.
enum class Kind : uint8_t {
  kLoadProgram,
  kSpecializeProgram,
  kPlanProgram,      // Replies with a PlanSummary.
  kDescribeProgram,  // With a ProgramReply.
  kResetVariables,
  kEventError,  // With an optional Error.
  kStopRun,
  kDescription,  // With a DeviceReply.
};

// The daemon puts the backend's handles in place of the protocol's IDs, so the fields up to `buffers` must
// keep their places.
struct Request {
  Kind kind{};
  uint64_t serial = 0;  // The reply repeats it, so that an earlier one is not taken for it.
  Program program{};    // For a load, ArtifactRef::variables_of.
  Event event{};
  Buffer reply{};
  // To load or plan: one with a TOSA file and then perhaps its `Symbols`, and one for each of the file's last
  // inputs, as in ArtifactRef::weights.
  std::vector<Buffer> buffers;
  uint64_t file_bytes = 0;
  bool has_target = true;  // If not, the least one under which the graph is valid.
  uint64_t arena_id = 0;
  bool checks = true;
  PlanDetail detail{};
  std::vector<int64_t> dimensions;
};

// What makes a graph's sizes symbolic. The file has those of the shapes at hand.
struct Symbols {
  // As in tosa::Value, with indices into `sizes`.
  struct Value {
    std::string name;
    std::vector<uint32_t> shape, elements;
    bool is_iota = false;
  };

  ShapeEnv::Listing shapes;
  std::vector<Polynomial> sizes;
  std::vector<Value> values;
};

// Starts the reply's buffer. The rest is left out if it does not fit, and is an Error if the request failed.
struct ReplyHeader {
  static constexpr uint64_t kBytes = 16;
  uint64_t serial = 0, bytes = 0;
};

struct ProgramReply {
  ProgramInfo info;
  ShapeEnv::Listing shapes;  // Its class, which compiling has narrowed.
};

struct DeviceReply {
  DeviceDescription description;  // Its memory is what the guest may take.
  Usage usage;
};

// For each of the types above, and those that their comments name.
template <typename T>
std::vector<std::byte> Encode(const T& message);
// Takes time and memory in proportion to `bytes`, which may be hostile.
template <typename T>
Result<T> Decode(std::span<const std::byte> bytes);

}  // namespace tosavk::artifact
