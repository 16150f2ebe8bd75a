#include "vulkan/native/adapter.h"

#include <algorithm>
#include <optional>
#include <thread>

#include "base/os/process.h"
#include "vulkan/choice.h"
#include "vulkan/quirks.h"

namespace tosavk::vulkan {
namespace {

using compiler::DeviceCaps;
using Type = vk::PhysicalDeviceType;

// None of these depends on anything that Vulkan 1.1 lacks.
struct Extension {
  const char* name;
  uint32_t core = UINT32_MAX;  // The version that took it in.
};
constexpr Extension kAddresses{vk::KHRBufferDeviceAddressExtensionName, vk::ApiVersion12};
constexpr Extension kDriverProperties{vk::KHRDriverPropertiesExtensionName, vk::ApiVersion12};
constexpr Extension kFloatControls{vk::KHRShaderFloatControlsExtensionName, vk::ApiVersion12};
constexpr Extension kNarrowArithmetic{vk::KHRShaderFloat16Int8ExtensionName, vk::ApiVersion12};
constexpr Extension kStorage8{vk::KHR8BitStorageExtensionName, vk::ApiVersion12};
constexpr Extension kTimeline{vk::KHRTimelineSemaphoreExtensionName, vk::ApiVersion12};
constexpr Extension kSizeControl{vk::EXTSubgroupSizeControlExtensionName, vk::ApiVersion13};
constexpr Extension kMatrix{vk::KHRCooperativeMatrixExtensionName};
constexpr Extension kBfloat16{vk::KHRShaderBfloat16ExtensionName};
constexpr Extension kPortability{"VK_KHR_portability_subset"};
constexpr Extension kAmdCores{vk::AMDShaderCoreProperties2ExtensionName};
constexpr Extension kArmCores{vk::ARMShaderCoreBuiltinsExtensionName};
constexpr Extension kNvidiaCores{vk::NVShaderSmBuiltinsExtensionName};

bool Has(const Adapter& adapter, const Extension& extension) {
  return adapter.version >= extension.core ||
         std::ranges::find(adapter.extensions, extension.name) != adapter.extensions.end();
}

struct Features {
  vk::PhysicalDeviceFeatures2 core;
  vk::PhysicalDevice16BitStorageFeatures storage16;
  vk::PhysicalDevice8BitStorageFeatures storage8;
  vk::PhysicalDeviceShaderFloat16Int8Features arithmetic;
  vk::PhysicalDeviceBufferDeviceAddressFeatures addresses;
  vk::PhysicalDeviceSubgroupSizeControlFeatures size_control;
  vk::PhysicalDeviceTimelineSemaphoreFeatures timeline;
  // These are used only with Vulkan 1.3, which brings SPIR-V 1.6.
  vk::PhysicalDeviceVulkanMemoryModelFeatures memory_model;
  vk::PhysicalDeviceShaderIntegerDotProductFeatures dot;
  vk::PhysicalDeviceMaintenance4Features maintenance4;
  vk::PhysicalDeviceCooperativeMatrixFeaturesKHR matrix;
  vk::PhysicalDeviceShaderBfloat16FeaturesKHR bfloat16;
};

struct Properties {
  vk::PhysicalDeviceProperties2 core;
  vk::PhysicalDeviceIDProperties id;
  vk::PhysicalDeviceSubgroupProperties subgroup;
  vk::PhysicalDeviceMaintenance3Properties maintenance3;
  vk::PhysicalDeviceDriverProperties driver;
  vk::PhysicalDeviceFloatControlsProperties floats;
  vk::PhysicalDeviceSubgroupSizeControlProperties size_control;
  vk::PhysicalDeviceShaderIntegerDotProductProperties dot;
  vk::PhysicalDeviceMaintenance4Properties maintenance4;
  vk::PhysicalDeviceCooperativeMatrixPropertiesKHR matrix;
  vk::PhysicalDeviceShaderCoreProperties2AMD amd;
  vk::PhysicalDeviceShaderCoreBuiltinsPropertiesARM arm;
  vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
};

// What the device does not know stays zero.
void Query(const Adapter& adapter, const Dispatcher& api, Features& f, Properties& p) {
  Link(f.core, f.storage16);
  Link(p.core, p.id), Link(p.core, p.subgroup), Link(p.core, p.maintenance3);
  if (Has(adapter, kStorage8)) Link(f.core, f.storage8);
  if (Has(adapter, kNarrowArithmetic)) Link(f.core, f.arithmetic);
  if (Has(adapter, kAddresses)) Link(f.core, f.addresses);
  if (Has(adapter, kSizeControl)) Link(f.core, f.size_control), Link(p.core, p.size_control);
  if (Has(adapter, kDriverProperties)) Link(p.core, p.driver);
  if (Has(adapter, kFloatControls)) Link(p.core, p.floats);
  if (Has(adapter, kAmdCores)) Link(p.core, p.amd);
  if (Has(adapter, kArmCores)) Link(p.core, p.arm);
  if (Has(adapter, kNvidiaCores)) Link(p.core, p.nvidia);
  if (adapter.version >= vk::ApiVersion13) {
    Link(f.core, f.memory_model), Link(f.core, f.dot);
    Link(p.core, p.dot), Link(p.core, p.maintenance4);
    if (Has(adapter, kMatrix)) Link(f.core, f.matrix), Link(p.core, p.matrix);
    if (Has(adapter, kBfloat16)) Link(f.core, f.bfloat16);
  }
  adapter.handle.getFeatures2(&f.core, api);
  adapter.handle.getProperties2(&p.core, api);
}

bool MayRequireSubgroupSize(const Properties& p) {
  return bool(p.size_control.requiredSubgroupSizeStages & vk::ShaderStageFlagBits::eCompute);
}

DriverIdentity DriverOf(const Properties& p) {
  const vk::PhysicalDeviceProperties& core = p.core.properties;
  return {core.vendorID, static_cast<uint32_t>(p.driver.driverID), core.driverVersion, core.deviceID};
}

uint32_t SubgroupSize(const Features& f, const Properties& p) {
  using Operation = vk::SubgroupFeatureFlagBits;
  constexpr auto kNeeded = Operation::eBasic | Operation::eArithmetic | Operation::eShuffle;
  // A device with one size often lets no stage require it.
  const bool is_fixed =
      p.size_control.minSubgroupSize == p.size_control.maxSubgroupSize || HasFixedSubgroupSize(DriverOf(p));
  if (!f.size_control.subgroupSizeControl || !f.size_control.computeFullSubgroups ||
      !(is_fixed || MayRequireSubgroupSize(p)) ||
      !(p.subgroup.supportedStages & vk::ShaderStageFlagBits::eCompute) ||
      (p.subgroup.supportedOperations & kNeeded) != kNeeded) {
    return 0;
  }
  const uint32_t preferred = PreferredSubgroupSize(DriverOf(p), p.size_control.minSubgroupSize);
  for (const uint32_t size : {preferred, p.subgroup.subgroupSize}) {
    if (size >= p.size_control.minSubgroupSize && size <= p.size_control.maxSubgroupSize) return size;
  }
  return 0;
}

Result<std::vector<compiler::MatrixShape>> MatrixShapes(const Adapter& adapter, const Dispatcher& api,
                                                        const Features& f, const DeviceCaps& caps) {
  using Component = vk::ComponentTypeKHR;
  const bool bfloat16 = f.bfloat16.shaderBFloat16Type && f.bfloat16.shaderBFloat16CooperativeMatrix &&
                        f.core.features.shaderInt16;
  const auto offered = adapter.handle.getCooperativeMatrixPropertiesKHR(api);
  if (offered.result != vk::Result::eSuccess) return Failure(offered.result, "listing matrix shapes");
  std::vector<compiler::MatrixShape> shapes;
  for (const vk::CooperativeMatrixPropertiesKHR& m : offered.value) {
    if (m.scope != vk::ScopeKHR::eSubgroup || m.saturatingAccumulation) continue;
    if (m.AType != m.BType || m.CType != m.ResultType) continue;
    if (m.AType == Component::eFloat16 && m.CType == Component::eFloat32 && caps.float16 && caps.storage16) {
      shapes.push_back({DType::kFp16, m.MSize, m.NSize, m.KSize});
    } else if (m.AType == Component::eBfloat16 && m.CType == Component::eFloat32 && bfloat16) {
      shapes.push_back({DType::kBf16, m.MSize, m.NSize, m.KSize});
    } else if (m.AType == Component::eSint8 && m.CType == Component::eSint32 && caps.int8 && caps.storage8) {
      shapes.push_back({DType::kInt8, m.MSize, m.NSize, m.KSize});
    }
  }
  return shapes;
}

uint32_t ComputeUnits(const Properties& p) {
  const Type type = p.core.properties.deviceType;
  if (type == Type::eCpu) return std::max(std::thread::hardware_concurrency(), 1u);
  const uint32_t stated =
      std::max({p.nvidia.shaderSMCount, p.amd.activeComputeUnitCount, p.arm.shaderCoreCount});
  return stated ? stated : type == Type::eDiscreteGpu ? 32 : 8;
}

Result<DeviceCaps> ReadCaps(const Adapter& adapter, const Dispatcher& api, const Features& f,
                            const Properties& p) {
  const vk::PhysicalDeviceLimits& limits = p.core.properties.limits;
  const Type type = p.core.properties.deviceType;
  // Where the widths cannot differ, a kernel must ask for the mode in both.
  const bool may_round = p.floats.roundingModeIndependence != vk::ShaderFloatControlsIndependence::eNone ||
                         (p.floats.shaderRoundingModeRTEFloat16 && p.floats.shaderRoundingModeRTEFloat32);
  DeviceCaps caps{
      .max_invocations = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      .max_group_count = std::min(limits.maxComputeWorkGroupCount[0], limits.maxComputeWorkGroupCount[1]),
      .max_shared_bytes = limits.maxComputeSharedMemorySize,
      .max_storage_buffers = std::min({limits.maxPerStageDescriptorStorageBuffers,
                                       limits.maxDescriptorSetStorageBuffers, limits.maxPerStageResources}),
      .max_storage_range = limits.maxStorageBufferRange,
      .max_allocation_bytes =
          std::min(p.maintenance3.maxMemoryAllocationSize, std::ranges::max(adapter.heap_bytes)),
      .addresses = f.addresses.bufferDeviceAddress != 0,
      .int64 = f.core.features.shaderInt64 != 0,
      .storage8 = f.storage8.storageBuffer8BitAccess != 0,
      .storage16 = f.storage16.storageBuffer16BitAccess != 0,
      .int8 = f.arithmetic.shaderInt8 != 0,
      .float16 = f.arithmetic.shaderFloat16 != 0,
      .int8_dot = f.dot.shaderIntegerDotProduct && p.dot.integerDotProduct4x8BitPackedSignedAccelerated,
      .round_to_even16 = may_round && p.floats.shaderRoundingModeRTEFloat16,
      .round_to_even32 = may_round && p.floats.shaderRoundingModeRTEFloat32,
      .keep_specials16 = p.floats.shaderSignedZeroInfNanPreserveFloat16 != 0,
      .keep_specials32 = p.floats.shaderSignedZeroInfNanPreserveFloat32 != 0,
      .subgroup_size = SubgroupSize(f, p),
      .compute_units = ComputeUnits(p),
      // A software driver has no watchdog, and its rates would tell more of the host's load than of itself.
      .needs_measuring = type != Type::eCpu,
      .max_submit_work = uint64_t{1} << 36,
      .max_shader_iterations = UINT32_MAX,
  };
  if (p.maintenance4.maxBufferSize) {
    caps.max_allocation_bytes = std::min(caps.max_allocation_bytes, p.maintenance4.maxBufferSize);
  }
  if (caps.subgroup_size && MayRequireSubgroupSize(p)) {
    caps.max_invocations = static_cast<uint32_t>(std::min<uint64_t>(
        caps.max_invocations, uint64_t{caps.subgroup_size} * p.size_control.maxComputeWorkgroupSubgroups));
  }
  if (caps.subgroup_size && f.matrix.cooperativeMatrix && f.memory_model.vulkanMemoryModel &&
      f.memory_model.vulkanMemoryModelDeviceScope &&
      (p.matrix.cooperativeMatrixSupportedStages & vk::ShaderStageFlagBits::eCompute)) {
    caps.matrices = TRY(MatrixShapes(adapter, api, f, caps));
  }
  return caps;
}

const char* TypeName(Type type) {
  switch (type) {
    case Type::eDiscreteGpu: return "discrete";
    case Type::eIntegratedGpu: return "integrated";
    case Type::eVirtualGpu: return "virtual";
    case Type::eCpu: return "software";
    default: return "other";
  }
}

DeviceDescription Describe(const Adapter& adapter, const Properties& p, bool fusion) {
  const vk::PhysicalDeviceProperties& core = p.core.properties;
  DeviceDescription description{
      .name = core.deviceName,
      .driver = p.driver.driverName[0]
                    ? Format("{} {}", p.driver.driverName.data(), p.driver.driverInfo.data())
                    : Format("version {:#x}", core.driverVersion),
      .vulkan_version = Format("{}.{}.{}", vk::apiVersionMajor(core.apiVersion),
                               vk::apiVersionMinor(core.apiVersion), vk::apiVersionPatch(core.apiVersion)),
      .type = TypeName(core.deviceType),
      .identity = {p.id.deviceUUID,
                   core.deviceType == Type::eCpu ? AcceleratorClass::kOther : AcceleratorClass::kGpu,
                   core.vendorID, core.deviceID}};
  for (const auto& [purpose, capability] : {std::pair{Purpose::kHost, kHostVisibleMemory},
                                            {Purpose::kDevice, kDeviceLocalMemory},
                                            {Purpose::kShared, kSharedMemory}}) {
    if (!RankMemoryTypes(adapter.memory_types, purpose).empty()) description.capabilities |= capability;
  }
  const DeviceCaps& caps = adapter.caps;
  for (const auto& [name, used] :
       {std::pair{"fusion", fusion},
        {"matrix", !caps.matrices.empty()},
        {"subgroups", caps.subgroup_size != 0},
        {"narrow-types", caps.storage8 || caps.storage16 || caps.int8 || caps.float16},
        {"int64", caps.int64},
        {"addresses", caps.addresses}}) {
    if (used) description.features.emplace_back(name);
  }
  return description;
}

// Empty for a device that cannot run programs.
Result<std::optional<Adapter>> Probe(const Instance& instance, vk::PhysicalDevice handle,
                                     const compiler::FeatureMask& mask) {
  const Dispatcher& api = instance.api();
  Adapter adapter{.handle = handle,
                  .version = std::min(instance.version(), handle.getProperties(api).apiVersion)};
  std::vector<QueueFamily> families;
  for (const vk::QueueFamilyProperties& family : handle.getQueueFamilyProperties(api))
    families.push_back({static_cast<uint32_t>(family.queueFlags), family.timestampValidBits});
  const std::optional<uint32_t> family = ChooseQueueFamily(families);
  if (adapter.version < vk::ApiVersion11 || !family) return std::nullopt;
  adapter.queue_family = *family;
  adapter.clock_bits = families[*family].clock_bits;

  const auto extensions = handle.enumerateDeviceExtensionProperties(nullptr, api);
  if (extensions.result != vk::Result::eSuccess) return Failure(extensions.result, "listing extensions");
  for (const auto& extension : extensions.value)
    adapter.extensions.emplace_back(extension.extensionName.data());

  const auto memory = handle.getMemoryProperties(api);
  if (memory.memoryHeapCount == 0) return std::nullopt;  // As RADV's null device.
  for (uint32_t i = 0; i < memory.memoryHeapCount; ++i)
    adapter.heap_bytes.push_back(memory.memoryHeaps[i].size);
  for (const vk::MemoryType& type : std::span(memory.memoryTypes).first(memory.memoryTypeCount)) {
    adapter.memory_types.push_back(
        {static_cast<uint32_t>(type.propertyFlags), adapter.heap_bytes[type.heapIndex]});
  }

  Features f;
  Properties p;
  Query(adapter, api, f, p);
  const vk::PhysicalDeviceProperties& core = p.core.properties;
  adapter.caps = TRY(ReadCaps(adapter, api, f, p));
  adapter.requires_subgroup_size = MayRequireSubgroupSize(p);
  ApplyQuirks(DriverOf(p), adapter.caps);
  adapter.caps = ApplyMask(std::move(adapter.caps), mask);
  adapter.description = Describe(adapter, p, !mask.fusion);
  for (const vk::MemoryHeap& heap : std::span(memory.memoryHeaps).first(memory.memoryHeapCount)) {
    if (heap.flags & vk::MemoryHeapFlagBits::eDeviceLocal) adapter.description.memory_bytes += heap.size;
  }
  adapter.binding_alignment =
      std::max(core.limits.minStorageBufferOffsetAlignment, compiler::kTensorAlignment);
  adapter.clock_period_ns = core.limits.timestampPeriod;
  adapter.identity = Format("{:x} {:x} {:x} {} ", core.vendorID, core.deviceID, core.driverVersion,
                            adapter.description.driver);
  for (const uint8_t byte : core.pipelineCacheUUID) adapter.identity += Format("{:02x}", byte);
  return adapter;
}

}  // namespace

Result<std::vector<Adapter>> FindAdapters(const Instance& instance, const compiler::FeatureMask& mask) {
  const auto handles = instance.handle().enumeratePhysicalDevices(instance.api());
  // The loader's word for drivers that all found no hardware.
  if (handles.result != vk::Result::eSuccess && handles.result != vk::Result::eErrorInitializationFailed) {
    return Failure(handles.result, "listing devices");
  }
  if (handles.result != vk::Result::eSuccess || handles.value.empty()) {
    return Fail(ErrorCode::kRuntimeUnavailable, "the Vulkan drivers have no device; {}", os::VulkanAdvice());
  }
  std::vector<Adapter> adapters;
  for (const vk::PhysicalDevice handle : handles.value) {
    std::optional<Adapter> adapter = TRY(Probe(instance, handle, mask));
    if (!adapter) continue;
    adapter->description.index = static_cast<uint32_t>(adapters.size());
    adapters.push_back(std::move(*adapter));
  }
  if (adapters.empty())
    return Fail(ErrorCode::kRuntimeUnavailable, "no device has Vulkan 1.1, memory and a compute queue");
  return adapters;
}

Result<vk::Device> CreateDevice(const Instance& instance, const Adapter& adapter, bool timeline_semaphores) {
  const DeviceCaps& caps = adapter.caps;
  Features f;
  std::vector<const char*> extensions;
  const auto enable = [&](const Extension& extension, auto&... features) {
    if (adapter.version < extension.core) extensions.push_back(extension.name);
    (Link(f.core, features), ...);
  };

  // It cannot bound an access through an address, so there it would only cost time.
  f.core.features.robustBufferAccess = !caps.addresses;
  f.core.features.shaderInt64 = caps.int64;
  f.storage16.storageBuffer16BitAccess = caps.storage16;
  Link(f.core, f.storage16);
  if (caps.storage8) {
    f.storage8.storageBuffer8BitAccess = true;
    enable(kStorage8, f.storage8);
  }
  if (caps.int8 || caps.float16) {
    f.arithmetic.shaderFloat16 = caps.float16;
    f.arithmetic.shaderInt8 = caps.int8;
    enable(kNarrowArithmetic, f.arithmetic);
  }
  if (caps.addresses) {
    f.addresses.bufferDeviceAddress = true;
    enable(kAddresses, f.addresses);
  }
  if (caps.subgroup_size) {
    f.size_control.subgroupSizeControl = f.size_control.computeFullSubgroups = true;
    enable(kSizeControl, f.size_control);
  }
  if (caps.round_to_even16 || caps.round_to_even32 || caps.keep_specials16 || caps.keep_specials32) {
    enable(kFloatControls);
  }
  if (caps.int8_dot) {
    f.dot.shaderIntegerDotProduct = true;
    Link(f.core, f.dot);
  }
  if (!caps.matrices.empty()) {
    f.matrix.cooperativeMatrix = true;
    f.memory_model.vulkanMemoryModel = f.memory_model.vulkanMemoryModelDeviceScope = true;
    enable(kMatrix, f.matrix, f.memory_model);
  }
  if (std::ranges::contains(caps.matrices, DType::kBf16, &compiler::MatrixShape::operand)) {
    f.bfloat16.shaderBFloat16Type = f.bfloat16.shaderBFloat16CooperativeMatrix = f.core.features.shaderInt16 =
        true;
    enable(kBfloat16, f.bfloat16);
  }
  if (adapter.version >= vk::ApiVersion13) {  // SPIR-V 1.6 may give the workgroup's size by id.
    f.maintenance4.maintenance4 = true;
    Link(f.core, f.maintenance4);
  }
  if (timeline_semaphores) {
    if (!Has(adapter, kTimeline)) return Fail(ErrorCode::kUnsupported, "the gate needs timeline semaphores");
    f.timeline.timelineSemaphore = true;
    enable(kTimeline, f.timeline);
  }
  if (Has(adapter, kPortability)) enable(kPortability);

  const float priority = 1;
  const vk::DeviceQueueCreateInfo queue{
      .queueFamilyIndex = adapter.queue_family, .queueCount = 1, .pQueuePriorities = &priority};
  const auto device =
      adapter.handle.createDevice({.pNext = &f.core,
                                   .queueCreateInfoCount = 1,
                                   .pQueueCreateInfos = &queue,
                                   .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                   .ppEnabledExtensionNames = extensions.data()},
                                  nullptr, instance.api());
  if (device.result != vk::Result::eSuccess) return Failure(device.result, "opening the device");
  return device.value;
}

}  // namespace tosavk::vulkan
