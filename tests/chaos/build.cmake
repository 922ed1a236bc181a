# Too slow for ctest: tests/suites/chaos.sh runs it.
file(GLOB chaos_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_executable(test-chaos EXCLUDE_FROM_ALL ${chaos_sources})
target_link_libraries(test-chaos PRIVATE test_helpers)
