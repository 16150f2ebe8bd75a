# What the toolchain files share. tools/targets.py fills the target's folder.
cmake_path(GET CMAKE_PARENT_LIST_FILE STEM target_name)
set(target_folder $ENV{TOSAVK_TOOLCHAIN}/targets/${target_name})
set(CMAKE_C_COMPILER ${target_folder}/compiler/bin/${target_triple}-cc)
set(CMAKE_CXX_COMPILER ${target_folder}/compiler/bin/${target_triple}-c++)
set(CMAKE_C_COMPILER_LAUNCHER ccache)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache pch_external_checksum=true)

# Libraries are the target's. Generators, and libraries that are only headers, are the host toolchain's.
set(CMAKE_FIND_ROOT_PATH ${target_folder}/libraries ${target_folder}/googletest)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_PREFIX_PATH ${CMAKE_FIND_ROOT_PATH})
# The host's folder of headers has other releases of some of them.
include_directories(SYSTEM ${target_folder}/libraries/include ${target_folder}/googletest/include)

set(Python_INCLUDE_DIR ${target_folder}/python/include/python3.12)
