if(PLAIT_SANITIZE MATCHES thread)
  # The sanitizer has a rand_r too, so the linker would not take this one out of the archive.
  target_sources(test_helpers INTERFACE ${CMAKE_CURRENT_LIST_DIR}/thread_sanitizer.c)
endif()
