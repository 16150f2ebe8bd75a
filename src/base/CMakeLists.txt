find_path(SODIUM_INCLUDE_DIR sodium.h REQUIRED)
find_library(SODIUM_LIBRARY sodium REQUIRED)

tosavk_layer(base fmt::fmt)

# Of the folders in os/, only this system's are built.
if(WIN32)
  set(other_systems "posix|linux|macos")
elseif(APPLE)
  set(other_systems "windows|linux")
else()
  set(other_systems "windows|macos")
endif()
get_target_property(sources tosavk_base SOURCES)
list(FILTER sources EXCLUDE REGEX "/base/os/(${other_systems})/")
set_target_properties(tosavk_base PROPERTIES SOURCES "${sources}")
target_link_libraries(tosavk_base PRIVATE ${CMAKE_DL_LIBS})

target_include_directories(tosavk_base SYSTEM PRIVATE ${SODIUM_INCLUDE_DIR})
target_link_libraries(tosavk_base PRIVATE ${SODIUM_LIBRARY})
