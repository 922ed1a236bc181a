# These tests run the tools and the examples.
add_executable(idle-bench tools/idle/adapter.c)
target_link_libraries(idle-bench PRIVATE bench_loop plait)
add_dependencies(test-tools plait-run plait-bench idle-bench example-first example-argmax
  example-train)
