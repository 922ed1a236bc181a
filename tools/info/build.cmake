add_executable(plait-info info/main.c)
target_link_libraries(plait-info PRIVATE plait_static)
