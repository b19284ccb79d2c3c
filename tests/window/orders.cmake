# The order of accesses under locks, against the owner's own use of a window and across collectives.
foreach(setup borrowed own-inline-tcp)
  add_job(window_owner 3 ${setup} suites owner)
  add_job(window_races 3 ${setup} suites races)
  set_tests_properties(window_races.${setup}.3 PROPERTIES ENVIRONMENT ADJX_STALL_DELAY=0.002)
endforeach()
