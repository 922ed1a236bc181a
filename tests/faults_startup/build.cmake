include(${CMAKE_CURRENT_LIST_DIR}/../fuzz/wrap.cmake)
foreach(source fault_injector.c mock_pmix.c test_files.c)
  link_wrappers(test-faults_startup ${CMAKE_CURRENT_LIST_DIR}/${source})
endforeach()
target_sources(test-faults_startup PRIVATE bootstrap/fixture.c bootstrap/stores.c)
target_include_directories(test-faults_startup SYSTEM PRIVATE ${PLAIT_PMIX_INCLUDE_DIRS})
# Built apart, since transports/link.h would hide the loader's.
add_library(redirect OBJECT faults_startup/loader/redirect.c)
target_link_libraries(test-faults_startup PRIVATE redirect)
# The cases mostly sleep. Those through a store sleep longest, and tests/suites/network.sh runs them.
set_tests_properties(faults_startup PROPERTIES
  ENVIRONMENT "CRITERION_JOBS=8;CRITERION_TEST_PATTERN=@(startup/over_*|descriptors/*|files/*)")
