set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(target_triple x86_64-w64-mingw32)
include(${CMAKE_CURRENT_LIST_DIR}/Common.cmake)
set(CMAKE_RC_COMPILER ${target_folder}/compiler/bin/${target_triple}-windres)

set(CMAKE_CXX_FLAGS_INIT -Wa,-mbig-obj)
# Windows has no GCC runtime, and a stack of 2 MB where Linux gives 8.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -Wl,--stack,8388608")
set(CMAKE_SHARED_LINKER_FLAGS_INIT -static)
set(CMAKE_MODULE_LINKER_FLAGS_INIT -static)
# In C++23, both unoptimized code and the static libstdc++ define the comparison of std::type_info.
add_link_options(LINKER:--allow-multiple-definition)

set(Python_INCLUDE_DIR ${target_folder}/python/include)
set(Python_LIBRARY ${target_folder}/python/libs/python312.lib)
set(Python_SABI_LIBRARY ${target_folder}/python/libs/python3.lib)
list(APPEND CMAKE_FIND_ROOT_PATH ${target_folder}/python) # Unless CMake finds their DLLs, it takes them to be static.
set(SKBUILD_SOSABI "") # On Windows, a module's name does not say its ABI.
