// The implementation of Vulkan Memory Allocator.
#define VMA_IMPLEMENTATION
// Despite the name, this is what keeps to maxMemoryAllocationCount.
#define VMA_DEBUG_DONT_EXCEED_MAX_MEMORY_ALLOCATION_COUNT 1
#include <vk_mem_alloc.h>
