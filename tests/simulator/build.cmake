# The cost model as a program, for bench/model.
file(GLOB parts CONFIGURE_DEPENDS simulator/*.c)
list(FILTER parts EXCLUDE REGEX "/test_[a-z_]+\\.c$")
add_executable(cost-model EXCLUDE_FROM_ALL simulator/programs/model.c ${parts})
target_link_libraries(cost-model PRIVATE test_helpers)
