#include "ort/memory.h"

#include <cstdlib>
#include <map>

#include "session/device_state.h"
#include "tosa/host_types.h"

namespace tosavk::ort {
namespace {

// Copying fewer bytes once more on the host costs less than a trip to the device.
constexpr size_t kLeastUploadedBytes = 256 << 10;
constexpr size_t kAlignment = 64;

TensorType TypeOf(const ArrayView& view) { return {view.dtype, {view.shape.begin(), view.shape.end()}}; }

bool HasType(const ArrayView& view, const TensorType& type) {
  return view.dtype == type.dtype && std::ranges::equal(view.shape, type.shape);
}

bool IsWorthUploading(const ArrayView& view) {
  return view.data.size() >= kLeastUploadedBytes && StorageBits(view.dtype) >= 8 &&
         view.dtype != DType::kFp64;
}

void Read(const Resident& resident, std::span<std::byte> out) {
  ValueOrThrow(resident.run ? resident.run->Read(resident.output, resident.type.dtype, out)
                            : resident.tensor.Read(out));
}

// Of the whole process, as addresses are. Any thread may use it.
class AddressTable {
 public:
  void AddBlock(Bytes block, const std::shared_ptr<const Uploader>& uploader) {
    if (block.size() < kLeastUploadedBytes) return;  // No one will ask for its uploader.
    const std::lock_guard lock(mutex_);
    blocks_[block.data()] = {block.size(), uploader};
  }

  void RemoveBlock(Bytes block) {
    const std::lock_guard lock(mutex_);
    blocks_.erase(block.data());
    for (auto next = residents_.lower_bound(block.data());
         next != residents_.end() && next->first < block.data() + block.size();)
      next = residents_.erase(next);
  }

  std::shared_ptr<const Uploader> UploaderAt(const std::byte* address) {
    const std::lock_guard lock(mutex_);
    const auto block = FirstEndingAfter(blocks_, address);
    return block != blocks_.end() && block->first <= address ? block->second.uploader : nullptr;
  }

  // Null if the values are at the tensor's address. They are moved there if it is only a view of others.
  std::shared_ptr<const Resident> Find(const ArrayView& tensor) {
    if (tensor.data.empty()) return nullptr;
    const std::lock_guard lock(mutex_);
    const auto found = residents_.find(tensor.data.data());
    if (found != residents_.end() && HasType(tensor, found->second.values->type)) return found->second.values;
    Evict(tensor.data, /*is_overwritten=*/false);
    return nullptr;
  }

  // With null, the caller writes the new values to the range itself.
  void Replace(Bytes range, std::shared_ptr<const Resident> values) {
    if (range.empty()) return;
    const std::lock_guard lock(mutex_);
    Evict(range, /*is_overwritten=*/true);
    if (values) residents_[range.data()] = {range.size(), std::move(values)};
  }

  void MoveToHost(Bytes range) {
    if (range.empty()) return;
    const std::lock_guard lock(mutex_);
    Evict(range, /*is_overwritten=*/false);
  }

 private:
  struct Block {
    size_t bytes;
    std::shared_ptr<const Uploader> uploader;
  };
  struct Range {
    size_t bytes;
    std::shared_ptr<const Resident> values;
  };

  template <typename Map>
  static Map::iterator FirstEndingAfter(Map& ranges, const std::byte* address) {
    const auto next = ranges.upper_bound(address);
    if (next == ranges.begin()) return next;
    const auto last = std::prev(next);
    return last->first + last->second.bytes > address ? last : next;
  }

  void Evict(Bytes range, bool is_overwritten) {
    const std::byte* end = range.data() + range.size();
    for (auto next = FirstEndingAfter(residents_, range.data());
         next != residents_.end() && next->first < end;) {
      const Bytes other(next->first, next->second.bytes);
      const bool is_covered = other.data() >= range.data() && other.data() + other.size() <= end;
      if (!is_overwritten || !is_covered) Read(*next->second.values, Writable(other));
      next = residents_.erase(next);
    }
  }

  std::mutex mutex_;
  std::map<const std::byte*, Block> blocks_;
  std::map<const std::byte*, Range> residents_;
};

// Never destroyed, since ONNX Runtime may free tensors while the process exits.
AddressTable& Table() {
  static auto* const table = new AddressTable;
  return *table;
}

// A run allocates once for each input and output. It aligns blocks itself, since `aligned_alloc` misses the
// C library's fast path.
struct Allocator : OrtAllocator {
  // Lies before each block.
  struct Header {
    void* allocation;
    size_t bytes;
  };

  static void* Allocate(OrtAllocator* self, size_t size) noexcept {
    size_t room = size + sizeof(Header) + kAlignment;
    void* const allocation = room < size ? nullptr : std::malloc(room);
    if (!allocation) return nullptr;
    void* block = static_cast<Header*>(allocation) + 1;
    std::align(kAlignment, size, block, room);
    static_cast<Header*>(block)[-1] = {allocation, size};
    Table().AddBlock({static_cast<std::byte*>(block), size}, static_cast<Allocator*>(self)->uploader);
    return block;
  }

  static void Deallocate(OrtAllocator*, void* block) noexcept {
    if (!block) return;
    const Header header = static_cast<Header*>(block)[-1];
    Table().RemoveBlock({static_cast<std::byte*>(block), header.bytes});
    std::free(header.allocation);
  }

  const OrtMemoryInfo* info;
  std::shared_ptr<const Uploader> uploader;
};

bool IsOurs(const OrtMemoryDevice* memory) {
  return Ort::GetEpApi().MemoryDevice_GetVendorId(memory) == kVendorId;
}

bool IsOurs(const OrtValue* value) { return IsOurs(Ort::GetEpApi().Value_GetMemoryDevice(value)); }

bool IsReachable(const OrtMemoryDevice* memory) {
  return IsOurs(memory) || Ort::GetEpApi().MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU;
}

// One call's copies. Those of a kind are made together, to save trips to the device.
class Transfer {
 public:
  void Add(const OrtValue* source, const OrtValue* target) {
    const ArrayView from = ViewOf(source);
    const Bytes to = ViewOf(target).data;
    if (from.data.size() != to.size())
      throw Ort::Exception("tosavk: a tensor is copied to one of another size", ORT_INVALID_ARGUMENT);
    if (to.empty()) return;
    const bool is_from_ours = IsOurs(source);
    const bool is_to_ours = IsOurs(target);
    std::shared_ptr<const Resident> resident = is_from_ours ? Table().Find(from) : nullptr;
    if (is_to_ours) Table().Replace(to, resident);
    if (resident) {
      if (!is_to_ours) downloads_.emplace_back(std::move(resident), Writable(to));
    } else if (const auto uploader =
                   is_to_ours && IsWorthUploading(from) ? Table().UploaderAt(to.data()) : nullptr) {
      uploads_[uploader].sources.push_back(from);
      uploads_[uploader].targets.push_back(to);
    } else {
      std::memmove(Writable(to).data(), from.data.data(), to.size());
    }
  }

  void Finish() const {
    for (const auto& [uploader, batch] : uploads_) {
      Result<std::vector<Resident>> uploaded = uploader->Upload(batch.sources);
      for (size_t i = 0; i < batch.targets.size(); ++i) {
        // If the device cannot take them, the run will fall back and want them on the host.
        if (uploaded) {
          Table().Replace(batch.targets[i], std::make_shared<Resident>(std::move((*uploaded)[i])));
        } else {
          std::ranges::copy(batch.sources[i].data, Writable(batch.targets[i]).begin());
        }
      }
    }
    if (ReadWholeRun()) return;
    for (const auto& [resident, out] : downloads_) Read(*resident, out);
  }

 private:
  struct Batch {
    std::vector<ArrayView> sources;
    std::vector<Bytes> targets;
  };

  // Reads them at once if they are all that one run gave, as after most calls of a session.
  bool ReadWholeRun() const {
    const SharedRun run = downloads_.size() > 1 ? downloads_[0].first->run : nullptr;
    if (!run) return false;
    const std::vector<TensorType> results = ValueOrThrow(run->ResultTypes());
    std::vector<std::span<std::byte>> room(results.size());
    for (const auto& [resident, out] : downloads_) {
      if (resident->run != run || !room[resident->output].empty()) return false;
      room[resident->output] = out;
    }
    std::vector<DType> types;
    for (const TensorType& result : results) {
      if (room[types.size()].empty() && !std::ranges::contains(result.shape, 0)) return false;
      types.push_back(result.dtype);
    }
    ValueOrThrow(run->ReadAll(types, room));
    return true;
  }

  std::map<std::shared_ptr<const Uploader>, Batch> uploads_;
  std::vector<std::pair<std::shared_ptr<const Resident>, std::span<std::byte>>> downloads_;
};

}  // namespace

Uploader::Uploader(Device device) : device_(std::move(device)), spares_(std::make_shared<SpareTensors>()) {
  StateOf(device_).evictor.Add(spares_);
}

Result<std::vector<Resident>> Uploader::Upload(std::span<const ArrayView> arrays) const {
  TRY(StateOf(device_).origin.RequireOwn());
  const std::shared_ptr<SpareTensors::Set> set(new auto(spares_->Take(0)), [spares = spares_](auto* done) {
    spares->Return(std::move(*done));
    delete done;
  });
  set->resize(arrays.size());
  std::vector<Resident> residents;
  std::vector<BufferWrite> writes;
  for (const ArrayView& array : arrays) {
    std::optional<Tensor>& spare = (*set)[residents.size()];
    const TensorType type = TypeOf(array);
    const Port port{.dtype = type.dtype, .shape = type.shape, .is_wide = tosa::Is64Bit(type.dtype)};
    TRY(SpareTensors::Fit(device_, port, port.OnDevice(), spare));
    residents.push_back({.type = type, .tensor = *spare, .set = set});
    writes.push_back({spare->buffer(), array.data});
  }
  StateOf(device_).Collect();
  TRY(device_.backend().WriteBuffers(writes));
  return residents;
}

Result<Input> ToInput(const OrtValue* value, const Uploader& uploader,
                      std::vector<std::shared_ptr<const Resident>>& held) {
  const ArrayView tensor = ViewOf(value);
  if (!IsOurs(value)) return Input{.value = tensor};
  std::shared_ptr<const Resident> resident = Table().Find(tensor);
  if (!resident && IsWorthUploading(tensor)) {
    resident = std::make_shared<Resident>(std::move(TRY(uploader.Upload({&tensor, 1}))[0]));
    Table().Replace(tensor.data, resident);
  }
  if (!resident) return Input{.value = tensor};
  if (resident->tensor.device() != uploader.device()) {
    Table().MoveToHost(tensor.data);
    return Input{.value = tensor};
  }
  return Input{.value = held.emplace_back(std::move(resident))->tensor};
}

void StoreOutput(const OrtValue* value, std::shared_ptr<const Resident> result) {
  const Bytes target = ViewOf(value).data;
  if (!IsOurs(value)) return Read(*result, Writable(target));
  Table().Replace(target, std::move(result));
}

void StoreOnHost(const OrtValue* value, Bytes values) {
  const Bytes target = ViewOf(value).data;
  Table().Replace(target, nullptr);
  std::ranges::copy(values, Writable(target).begin());
}

void MoveToHost(const OrtValue* value) { Table().MoveToHost(ViewOf(value).data); }

OrtAllocator* NewAllocator(const OrtMemoryInfo* info, std::shared_ptr<const Uploader> uploader) {
  const auto get_info = [](const OrtAllocator* self) { return static_cast<const Allocator*>(self)->info; };
  return new Allocator{{.version = ORT_API_VERSION,
                        .Alloc = Allocator::Allocate,
                        .Free = Allocator::Deallocate,
                        .Info = get_info,
                        .Reserve = Allocator::Allocate},
                       info,
                       std::move(uploader)};
}

void DeleteAllocator(OrtAllocator* allocator) { delete static_cast<Allocator*>(allocator); }

OrtDataTransferImpl* DataTransfer() {
  static OrtDataTransferImpl transfer{
      .ort_version_supported = ORT_API_VERSION,
      .Release = [](OrtDataTransferImpl*) noexcept {},
      .CanCopy =
          [](const OrtDataTransferImpl*, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
            return (IsOurs(from) || IsOurs(to)) && IsReachable(from) && IsReachable(to);
          },
      .CopyTensors =
          [](OrtDataTransferImpl*, const OrtValue** sources, OrtValue** targets, OrtSyncStream**,
             size_t count) noexcept {
            return ToStatus([&] {
              Transfer copies;
              for (size_t i = 0; i < count; ++i) copies.Add(sources[i], targets[i]);
              copies.Finish();
            });
          }};
  return &transfer;
}

}  // namespace tosavk::ort
