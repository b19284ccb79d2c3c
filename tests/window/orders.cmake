# The order of accesses under locks, against the owner's own use of a window and across collectives.
foreach(setup borrowed own-inline-tcp)
  add_job(window_races 3 ${setup} suites owner races)
endforeach()
