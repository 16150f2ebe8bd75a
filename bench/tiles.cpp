// Times many tilings of each product on a real device, beside the cost model's estimates. This is the
// data that the constants in tiling_cost.cpp are fitted to.
//
// usage: bench_tiles BEST RANDOM < shapes
// A shape is a line "TYPE conv N SIZE IN OUT KERNEL STRIDE" or "TYPE matmul BATCH M N K". It tries the BEST
// tilings by estimate, and RANDOM more from those within twice the best. It prints CSV.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <random>
#include <sstream>
#include <thread>

#include "base/result.h"
#include "compiler/compile.h"
#include "tosa/builder.h"
#include "tosa/elements.h"
#include "vulkan/runtime.h"

namespace tosavk::compiler {
namespace {

using tosa::Op;

// Random bytes of a type, repeated to fill a tensor. Zeros would run at a higher clock.
std::vector<std::byte> Noise(DType type, uint64_t bytes) {
  tosa::Builder b;
  const double range = IsFloat(type) ? 1 : 127;
  const std::span<const std::byte> piece = b[b.Random(type, {65537}, -range, range)].data;
  std::vector<std::byte> noise;
  while (noise.size() < bytes) noise.insert(noise.end(), piece.begin(), piece.end());
  noise.resize(bytes);
  return noise;
}

Result<tosa::Graph> Parse(const std::string& line) {
  std::istringstream words(line);
  std::string type_name, kind;
  std::vector<int32_t> v;
  words >> type_name >> kind;
  for (int32_t size = 0; words >> size;) v.push_back(size);
  const DType type = type_name == "int8" ? DType::kInt8 : type_name == "fp16" ? DType::kFp16 : DType::kFp32;
  tosa::Builder b;
  if (kind == "matmul" && v.size() == 4) {
    const tosa::ValueId left = b.Input(type, {v[0], v[1], v[3]}), right = b.Input(type, {v[0], v[3], v[2]});
    return b.Finish({b(Op::kMatMul, {left, right}, {}, IsFloat(type) ? DType::kFp32 : DType::kInt32)});
  }
  if (kind != "conv" || v.size() != 6)
    return Fail(ErrorCode::kInvalidArgument, "{} is no shape", Quote(line));
  const int32_t before = v[4] / 2, after = before - (v[1] + 2 * before - v[4]) % v[5];
  const tosa::Shape shape = {v[3], v[4], v[4], v[2]};
  const int64_t size = v[1] + std::min(after, 0);
  const tosa::ValueId x = b.Input(type, {v[0], size, size, v[2]}),
                      weights = b.Bytes(type, shape, Noise(type, StorageBytes(type, tosa::Count(shape))));
  const tosa::ValueId y =
      b(Op::kConv2d, {x, weights, b.Random(IsFloat(type) ? type : DType::kInt32, {v[3]})},
        {.stride = {v[5], v[5]}, .pad = {before, std::max(after, 0), before, std::max(after, 0)}});
  std::vector<double> scales(v[3], 1e-4);
  scales[0] = 3e-4;
  return b.Finish({IsFloat(type) ? b.Clamp(y, 0, 6) : b.Rescale(y, type, scales)});
}

// Runs the plan `copies` times in a row, each with weights of its own, as the layers of a model have.
void Repeat(Plan& plan, uint32_t copies) {
  const std::vector<Buffer> buffers = plan.buffers;
  const std::vector<Dispatch> once = plan.run.dispatches;
  const std::vector<Upload> uploads = plan.uploads;
  const auto shift = [&](Range& range, uint32_t copy) {
    if (buffers[range.buffer].role != Buffer::Role::kResident) return false;
    range.offset += copy * buffers[range.buffer].bytes;
    plan.buffers[range.buffer].bytes = copies * buffers[range.buffer].bytes;
    return true;
  };
  for (uint32_t copy = 1; copy < copies; ++copy) {
    for (Upload upload : uploads) {
      if (once[0].work > uint64_t{1} << 32 && shift(upload.range, copy)) plan.uploads.push_back(upload);
    }
    for (Dispatch dispatch : once) {
      for (Argument& argument : dispatch.arguments) shift(argument.range, copy);
      dispatch.barrier = true;
      plan.run.dispatches.push_back(std::move(dispatch));
    }
  }
}

std::vector<Tiling> Select(const Contraction& c, const DeviceCaps& caps, size_t best, size_t others) {
  std::vector<Tiling> tilings = CandidateTilings(c, caps);
  const auto estimate = [&](const Tiling& tiling) { return EstimateCycles(c, tiling, caps); };
  std::ranges::stable_sort(tilings, {}, estimate);
  best = std::min(best, tilings.size());
  const auto near =
      std::ranges::upper_bound(tilings, 2 * estimate(tilings[0]), {}, estimate) - tilings.begin();
  tilings.resize(std::max<size_t>(best, near));
  std::shuffle(tilings.begin() + static_cast<ptrdiff_t>(best), tilings.end(), std::mt19937(c.m + c.k));
  tilings.resize(std::min(tilings.size(), best + others));
  return tilings;
}

// The least of several turns each, which start only once the device has reached its working clock.
Result<std::vector<double>> Microseconds(const std::vector<std::unique_ptr<vulkan::Executable>>& executables,
                                         std::span<const vulkan::Binding> bindings) {
  std::vector<double> times(executables.size(), INFINITY);
  const auto end = vulkan::Clock::now() + std::chrono::milliseconds(300);
  for (int round = 0; round < 3 || vulkan::Clock::now() < end; ++round) {
    for (size_t i = 0; i < executables.size(); ++i) {
      const auto start = vulkan::Clock::now();
      const auto run = TRY(executables[i]->Submit(bindings, vulkan::kNever)).run;
      TRY(run->Wait(vulkan::kNever));
      times[i] =
          std::min(times[i], std::chrono::duration<double, std::micro>(vulkan::Clock::now() - start).count());
    }
  }
  return times;
}

Result<> Sweep(vulkan::Device& device, const std::string& line, size_t best, size_t others) {
  const tosa::Graph graph = TRY(Parse(line));
  const DeviceCaps& caps = device.Caps();
  Contraction c;
  const Plan first =
      TRY(Compile(graph, caps, {.choose_tiling = [&](const Contraction& shape, const DeviceCaps&) {
                    return ChooseTiling(c = shape, caps);
                  }}));
  const std::vector<Tiling> tilings = Select(c, caps, best, others);
  const auto copies = static_cast<uint32_t>(std::clamp(4e6 / EstimateCycles(c, tilings[0], caps), 2.0, 32.0));

  std::vector<std::unique_ptr<vulkan::Memory>> memory;
  std::vector<vulkan::Binding> bindings;
  for (const Buffer& buffer : first.buffers) {
    if (buffer.role > Buffer::Role::kOutput) break;
    memory.push_back(TRY(device.Allocate(buffer.bytes, 256, MemoryDomain::kDevice)));
    bindings.push_back({memory.back().get()});
    if (buffer.role == Buffer::Role::kInput)
      TRY(memory.back()->Write(0, buffer.bytes, SpanSource(Noise(c.operand, buffer.bytes))));
  }

  std::vector<Result<std::unique_ptr<vulkan::Executable>>> prepared(tilings.size());
  std::atomic<size_t> next = 0;
  const auto prepare = [&](size_t i) -> Result<std::unique_ptr<vulkan::Executable>> {
    Plan plan = TRY(Compile(
        graph, caps, {.choose_tiling = [&](const Contraction&, const DeviceCaps&) { return tilings[i]; }}));
    Repeat(plan, copies);
    return device.Prepare(std::move(plan), {});
  };
  std::vector<std::jthread> threads(std::thread::hardware_concurrency());
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t i = next++; i < tilings.size(); i = next++) prepared[i] = prepare(i);
    });
  }
  threads.clear();
  std::vector<std::unique_ptr<vulkan::Executable>> executables;
  for (auto& executable : prepared) {
    executables.push_back(TRY(std::move(executable)));
    TRY(executables.back()->Initialize());
  }
  const std::vector<double> times = TRY(Microseconds(executables, bindings));

  for (size_t i = 0; i < tilings.size(); ++i) {
    const Tiling& t = tilings[i];
    const TileLayout layout = LayOut(c, t, caps);
    std::puts(Format("{},{},{},{},{},{},{},{},{},{},{},{},{},{},{:d},{},{:.0f},{:.2f}", line, c.batch, c.m,
                     c.n, c.k, t.m, t.n, t.k, t.worker_m, t.worker_n, t.slices, t.splits, layout.invocations,
                     layout.SharedBytes(), layout.flushes, copies, EstimateCycles(c, t, caps),
                     times[i] / copies)
                  .c_str());
  }
  std::fflush(stdout);
  return {};
}

Result<> Main(size_t best, size_t others) {
  const auto device = TRY(vulkan::OpenDevice({.allow_software = true}, {}));
  std::puts(
      "shape,batch,m,n,k,tile_m,tile_n,tile_k,worker_m,worker_n,slices,splits,invocations,shared,"
      "flushes,copies,cycles,us");
  for (std::string line; std::getline(std::cin, line);) TRY(Sweep(*device, line, best, others));
  return {};
}

}  // namespace
}  // namespace tosavk::compiler

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: bench_tiles BEST RANDOM < shapes\n";
    return 2;
  }
  const tosavk::Result<> result =
      tosavk::compiler::Main(std::strtoul(argv[1], nullptr, 10), std::strtoul(argv[2], nullptr, 10));
  if (!result) std::cerr << result.error().message << '\n';
  return result ? 0 : 1;
}
