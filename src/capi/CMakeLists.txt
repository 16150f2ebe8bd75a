file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tosavk_shared_library(tosavk ${sources})
target_compile_definitions(tosavk PRIVATE TOSAVK_VERSION="${PROJECT_VERSION}")
target_link_libraries(tosavk PRIVATE tosavk_backend tosavk_base)
