add_executable(test-silence net/slow/silence.c net/fixture.c)
target_link_libraries(test-silence PRIVATE test_helpers)
# Some of the cases only sleep, so more of them than there are cores can run at once.
set_tests_properties(net PROPERTIES ENVIRONMENT CRITERION_JOBS=8)
