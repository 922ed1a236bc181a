# Too slow for ctest: tests/suites/network.sh runs it.
file(GLOB slow_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/slow/*.c)
add_executable(test-net-slow EXCLUDE_FROM_ALL ${slow_sources} net/fixture.c)
target_link_libraries(test-net-slow PRIVATE test_helpers)
# Some of the cases only sleep, so more of them than there are cores can run at once.
set_tests_properties(net PROPERTIES ENVIRONMENT CRITERION_JOBS=8)
