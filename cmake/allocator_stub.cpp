// Linked against, and never loaded: see tosavk_share_allocator. The other forms of both call these two.
#include <cstdlib>

void* operator new(size_t) { std::abort(); }
void operator delete(void*) noexcept { std::abort(); }
