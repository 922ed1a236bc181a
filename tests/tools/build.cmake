# These tests run the tools and the examples.
if(NOT TARGET plait-bench OR NOT TARGET example-train)
  message(STATUS "test-tools is left out: it needs the tools and all the examples")
  set_target_properties(test-tools PROPERTIES EXCLUDE_FROM_ALL ON)
  set_tests_properties(tools PROPERTIES DISABLED ON)
  return()
endif()
add_executable(idle-bench tools/idle/adapter.c)
target_link_libraries(idle-bench PRIVATE bench_loop plait)
add_library(idle-allgather MODULE tools/idle/allgather.c)
target_link_libraries(idle-allgather PRIVATE plait)
add_dependencies(test-tools plait-run plait-bench paired-bench idle-bench idle-allgather
  example-first example-argmax example-train)
