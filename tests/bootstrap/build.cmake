# Most of the cases wait, so more of them than there are cores can run at once.
set_tests_properties(bootstrap PROPERTIES ENVIRONMENT CRITERION_JOBS=6)
