find_path(SODIUM_INCLUDE_DIR sodium.h REQUIRED)
find_library(SODIUM_LIBRARY sodium REQUIRED)

tosavk_layer(base fmt::fmt)
target_include_directories(tosavk_base SYSTEM PRIVATE ${SODIUM_INCLUDE_DIR})
target_link_libraries(tosavk_base PRIVATE ${SODIUM_LIBRARY})
