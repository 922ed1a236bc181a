target_sources(test-simulator PRIVATE ${PROJECT_SOURCE_DIR}/tools/info/shape.c)
target_include_directories(test-simulator PRIVATE ${PROJECT_SOURCE_DIR}/tools)
