# The stores are those of tests/bootstrap. test_faults.c has processes die inside the library.
target_sources(test-grow PRIVATE bootstrap/fixture.c bootstrap/stores.c)
foreach(function plait_comm_make_group plait_invitation_check plait_own_allgather
                 plait_own_broadcast plait_deadline_send plait_control_shrink_step
                 plait_control_shrink_confirm plait_control_channel_flush plait_control_join)
  target_link_options(test-grow PRIVATE LINKER:--wrap=${function})
endforeach()
set_tests_properties(grow PROPERTIES ENVIRONMENT CRITERION_JOBS=4)
