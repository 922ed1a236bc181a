# What does no I/O is a library, which the fuzz target and the simulator's test use too.
add_library(status_report STATIC status/snapshot.c status/diagnosis.c status/lines.c status/text.c
  status/json.c)
target_include_directories(status_report INTERFACE .)
target_link_libraries(status_report PUBLIC plait_static plait_internal)
add_executable(plait-status status/main.c status/ask.c ${os}/processes.c)
target_link_libraries(plait-status PRIVATE status_report)
