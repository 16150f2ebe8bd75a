set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(target_triple aarch64-conda-linux-gnu)
include(${CMAKE_CURRENT_LIST_DIR}/Common.cmake)

set(CMAKE_CXX_FLAGS_INIT -Wno-psabi) # Notes on how GCC 10 changed the passing of pairs.
set(CARGO ${target_folder}/rust/bin/cargo)
set(TOSAVK_CARGO_TARGET aarch64-unknown-linux-gnu)
