# Diagnosis, faults, several hosts, many ranks and many threads.

add_job(checked 3 borrowed-checked suites checked)
add_job(checked 3 own-inline-tcp-checked suites checked)
# Right programs raise no alarm, and get the same answers.
add_job(random 4 borrowed-checked suites programs_agree_with_the_model)
add_job(suites 3 borrowed-timed suites ${everywhere})

add_executable(fatal diagnosis/fatal.c)
target_link_libraries(fatal PRIVATE adjx)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS diagnosis/fatal.c)
file(READ diagnosis/fatal.c source)
string(REGEX MATCHALL "SCENARIO\\([a-z]+_[a-z_]+" scenarios "${source}")
list(TRANSFORM scenarios REPLACE "SCENARIO\\(" "")
foreach(scenario ${scenarios})
  add_failure(${scenario} verified 3 fatal ${scenario})
endforeach()
add_failure(timeout_bridge "a message from rank 0 with tag 9" 1 rules waiting)
set_tests_properties(timeout_bridge PROPERTIES ENVIRONMENT ADJX_TIMEOUT=0.5)
add_failure(timeout_at_exit "the other ranks to finalize" 2 lifecycle absent_rank)
add_script(check_at_exit expect_failure "never freed: 1 communicator(s), 1 tape(s)"
           ${CMAKE_CURRENT_SOURCE_DIR}/launch ${bin} 2 borrowed-checked $<TARGET_FILE:lifecycle> no_finalize)
add_job(limits 2 borrowed internal limits)

add_job(soak 2 borrowed suites soak)
add_job(soak 3 own-multiple-tcp suites soak)
foreach(network clean lossy)
  add_script(hosts_${network} hosts/run ${bin} ${network})
endforeach()

# These need the real allocator, and more memory than a sanitizer leaves.
if(NOT ADJX_SANITIZE)
  add_executable(victim faults/victim.c harness/allocator.c)
  target_include_directories(victim PRIVATE harness)
  target_link_libraries(victim PRIVATE adjx)
  foreach(fault kill allocation descriptors shm)
    add_script(fault_${fault} faults/provoke ${bin} ${fault})
  endforeach()
  add_script(hosts_cut hosts/run ${bin} cut)
  add_job(many_ranks 64 borrowed lifecycle many_ranks)
endif()

add_executable(patched runtime/patched.c)
target_link_libraries(patched PRIVATE adjx)
if(DEFINED ENV{EXPECT_PATCHED_MPI})
  add_job(patched 2 inline patched)
  set_tests_properties(patched.inline.2 PROPERTIES ENVIRONMENT
                       "OMPI_MCA_pml=ucx;OMPI_MCA_pml_ucx_tls=any;OMPI_MCA_pml_ucx_devices=any")
else()
  add_skipped(patched "it needs the Open MPI of tools/dev patched")
endif()
