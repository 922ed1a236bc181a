# A project that uses plait: an installed one or, given PLAIT_URL and PLAIT_COMMIT, a fetched one.
# tests/suites/install.sh adds fetch.cmake and mpi.c, from the manual.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C CXX)

if(PLAIT_URL)
  include(fetch.cmake)
else()
  find_package(plait 0.1 REQUIRED COMPONENTS ${PLAIT_COMPONENTS})
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-pedantic-errors)

foreach(library plait ${PLAIT_COMPONENTS})
  if(library MATCHES mpi)
    add_executable(c-${library} mpi.c)
    target_link_libraries(c-${library} PRIVATE plait::${library})
    continue()
  endif()
  foreach(language c cpp)
    add_executable(${language}-${library} main.${language})
    target_link_libraries(${language}-${library} PRIVATE plait::${library})
  endforeach()
endforeach()
