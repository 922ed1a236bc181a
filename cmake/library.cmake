# libplait.so and libplait.a, from one set of objects. A folder that needs more than its .c files
# compiled says so in a build.cmake of its own.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PLAIT_UV REQUIRED IMPORTED_TARGET libuv)
find_path(PLAIT_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# What the library's sources are compiled and linked with. Tests of its insides use it too.
add_library(plait_internal INTERFACE)
target_include_directories(plait_internal INTERFACE include src transports)
target_include_directories(plait_internal SYSTEM INTERFACE ${PLAIT_DLPACK_INCLUDE_DIR})
target_link_libraries(plait_internal INTERFACE PkgConfig::PLAIT_UV Threads::Threads m)

if(PLAIT_SANITIZE)
  target_compile_definitions(plait_internal INTERFACE PLAIT_ASSERTS_ON)
else()
  target_compile_definitions(plait_internal INTERFACE $<$<CONFIG:Debug>:PLAIT_ASSERTS_ON>)
endif()

add_library(plait_objects OBJECT)
target_link_libraries(plait_objects PRIVATE plait_internal)
foreach(folder src/api src/comm src/bootstrap src/bootstrap/launcher src/bootstrap/store
               src/bootstrap/tcp src/bootstrap/join
               src/net src/coll src/p2p src/progress src/control src/algorithms
               transports/tcp transports/shm transports/socket src/memory src/reduce
               src/tensor src/base src/os)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  target_sources(plait_objects PRIVATE ${sources})
  include(${PROJECT_SOURCE_DIR}/${folder}/build.cmake OPTIONAL)
endforeach()

add_library(plait SHARED $<TARGET_OBJECTS:plait_objects>)
add_library(plait_static STATIC $<TARGET_OBJECTS:plait_objects>)
add_library(plait::plait ALIAS plait)
add_library(plait::static ALIAS plait_static)
set_target_properties(plait PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(plait_static PROPERTIES OUTPUT_NAME plait EXPORT_NAME static)
foreach(library plait plait_static)
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:plait_internal>)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_include_directories(${library} SYSTEM PUBLIC $<BUILD_INTERFACE:${PLAIT_DLPACK_INCLUDE_DIR}>)
endforeach()
