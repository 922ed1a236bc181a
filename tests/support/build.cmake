if(PLAIT_SANITIZE MATCHES thread)
  # The sanitizer has a rand_r too, so the linker would not take this one out of the archive.
  target_sources(test_helpers INTERFACE
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:${CMAKE_CURRENT_LIST_DIR}/thread_sanitizer.c>)
  # Predicting tensors shares nothing between threads, and would take most of the time.
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/reference.c
    ${CMAKE_CURRENT_LIST_DIR}/tensors.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
endif()

# Tests write the shapes of jobs as plait-info reads them.
target_sources(test_helpers PRIVATE ${PROJECT_SOURCE_DIR}/tools/info/shape.c)
target_include_directories(test_helpers PUBLIC ${PROJECT_SOURCE_DIR}/tools)
