# plait-run needs nothing of the library, so it starts programs in any language.
add_executable(plait-run run/main.c run/job.c run/rank.c run/environment.c run/cores.c run/relay.c)
target_include_directories(plait-run PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(plait-run PRIVATE
  PLAIT_RUN_VERSION="${PROJECT_VERSION}" PLAIT_RUN_MAKES_SECRET=$<BOOL:${PLAIT_HAVE_OPENSSL}>)

include(info/build.cmake OPTIONAL)
