# plait-run takes only the names of the settings from the library. It starts programs in any language.
pkg_check_modules(PLAIT_HWLOC REQUIRED IMPORTED_TARGET hwloc>=2)
set(os ${PROJECT_SOURCE_DIR}/src/os/tools)
add_executable(plait-run run/main.c run/job.c run/rank.c run/environment.c run/cores.c run/output.c
  run/replacement.c ${os}/child.c ${os}/events.c)
target_include_directories(plait-run PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(plait-run PRIVATE plait_static PkgConfig::PLAIT_HWLOC)
target_compile_definitions(plait-run PRIVATE
  PLAIT_RUN_VERSION="${PROJECT_VERSION}" PLAIT_RUN_MAKES_SECRET=$<BOOL:${PLAIT_HAVE_OPENSSL}>)

include(info/build.cmake OPTIONAL)
include(status/build.cmake)
