# Most of the cases wait, so more of them than there are cores can run at once.
set_tests_properties(bootstrap PROPERTIES ENVIRONMENT CRITERION_JOBS=6)

# tests/suites/launchers.sh builds it for itself. Here it is only kept compiling, and linted.
add_library(launched_job OBJECT bootstrap/programs/job.c)
target_link_libraries(launched_job PRIVATE plait)
