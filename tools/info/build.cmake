add_executable(plait-info info/main.c)
target_include_directories(plait-info PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(plait-info PRIVATE plait_static)
