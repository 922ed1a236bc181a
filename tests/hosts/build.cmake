# The cases mostly wait for shaped links, so more of them than there are cores can run at once.
set_tests_properties(hosts PROPERTIES ENVIRONMENT CRITERION_JOBS=4)
