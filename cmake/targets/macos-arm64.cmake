set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(target_triple aarch64-apple-darwin)
include(${CMAKE_CURRENT_LIST_DIR}/Common.cmake)
set(CMAKE_AR ${target_folder}/compiler/bin/${target_triple}-ar)
set(CMAKE_RANLIB ${target_folder}/compiler/bin/${target_triple}-ranlib)
set(CMAKE_INSTALL_NAME_TOOL /bin/false) # Zig has none, and no name changes at install.

# Zig's linker takes no list of exports. macOS would let another library's templates replace those that we export.
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
