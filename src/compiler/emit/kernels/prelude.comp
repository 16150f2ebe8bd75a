#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require
#define KEEP_SPECIALS(width) \
  spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, width)
#define ROUND_TO_EVEN(width) \
  spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4467], 4462, width)
#define UNROLLED(i, count) [[unroll]] for (uint i = 0u; i < (count); ++i)

layout(local_size_x = INVOCATIONS) in;
layout(push_constant) uniform Launch { uint first_group, end_group; uvec2 arguments[15]; } launch;
#define OFFSET(i) launch.arguments[14 - i / 2][i % 2]

// The grid may be folded into two axes, and so hold a few workgroups more than there is work for.
#define GROUP (launch.first_group + gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x)
#define HAS_WORK (GROUP < launch.end_group && enter())

// The grid has no third axis, which the driver's compiler cannot know.
#define OPAQUE_ZERO (gl_NumWorkGroups.z - 1u)

#ifdef HIDES_ZERO
#define HIDDEN_ZERO OPAQUE_ZERO
#else
#define HIDDEN_ZERO 0u
#endif

#ifdef OMITS_FENCES
#define FENCE_LOADS()
#else
#define FENCE_LOADS() memoryBarrierShared()
#endif

#ifdef SUBGROUP_SIZE
// Vulkan does not say which invocations share a subgroup, so they are numbered by it.
#define INVOCATION (gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)
#else
#define INVOCATION gl_LocalInvocationID.x
#endif

