! As unchanged.c, through the Fortran bindings. Usage: unchanged_fortran FLAG_FILE
program unchanged
  use mpi_f08
  implicit none
  integer, parameter :: length = 2**20
  double precision, asynchronous, save :: values(length)
  character(len=4096) :: flag
  type(MPI_Request) :: request
  integer :: rank, unit
  logical :: is_sent

  call get_command_argument(1, flag)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (rank == 0) then
    values = 7
    call MPI_Send(values, length, MPI_DOUBLE_PRECISION, 1, 0, MPI_COMM_WORLD)
    open (newunit=unit, file=flag)
    close (unit)
  else
    call MPI_Recv_init(values, length, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, request)
    call MPI_Start(request)
    is_sent = .false.
    do while (.not. is_sent)
      inquire (file=flag, exist=is_sent)
    end do
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Request_free(request)
    if (values(length) /= 7) error stop
  end if
  call MPI_Finalize()
end program
