! As level.c, through the binding that BINDING names: 77 for mpif.h, 90 for mpi, or 8 for mpi_f08.
program level
#if BINDING == 8
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
  character(len=1) :: argument
  integer :: required, provided, queried, error

  required = -1
  provided = -1
  if (command_argument_count() == 0) then
    call MPI_Init(error)
  else
    call get_command_argument(1, argument)
    read (argument, *) required
    call MPI_Init_thread(required, provided, error)
  end if
  call MPI_Query_thread(queried, error)
  print '(4(a, i0))', 'Fortran ', BINDING, ' asked for ', required, ', was given ', provided, &
    ', and finds ', queried
  call MPI_Finalize(error)
end program
