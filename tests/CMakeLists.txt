# One Criterion program for each folder that holds test_*.c files: tests/tensor gives test-tensor.
# A folder that needs more says so in a build.cmake of its own.
# Criterion forgets and leaks the deadline of a running test if a test with an earlier deadline
# starts. So within a program, timeouts never shrink in the alphabetical order of the tests.
pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE .)
target_compile_definitions(test_support INTERFACE
  PLAIT_BUILD_DIR="${PROJECT_BINARY_DIR}" PLAIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support INTERFACE plait_static plait_internal PkgConfig::CRITERION)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
if(support_sources)
  add_library(test_helpers STATIC ${support_sources} ${PROJECT_SOURCE_DIR}/src/os/tools/processes.c)
  target_link_libraries(test_helpers PUBLIC test_support)
else()
  add_library(test_helpers ALIAS test_support)
endif()

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder ${folders})
  file(GLOB cases CONFIGURE_DEPENDS ${folder}/test_*.c)
  if(cases)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    add_executable(test-${folder} ${sources})
    target_link_libraries(test-${folder} PRIVATE test_helpers)
    add_test(NAME ${folder} COMMAND test-${folder})
  endif()
  include(${CMAKE_CURRENT_SOURCE_DIR}/${folder}/build.cmake OPTIONAL)
endforeach()
