add_executable(plait-info info/main.c info/algorithms.c info/shape.c)
target_include_directories(plait-info PRIVATE .)
target_link_libraries(plait-info PRIVATE plait_static plait_internal)
