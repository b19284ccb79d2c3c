! The Fortran half of languages.c.

subroutine start_in_fortran() bind(c)
  use mpi_f08
  implicit none
  call MPI_Init()
end subroutine

function receive_with_mpif(source) result(value) bind(c)
  use, intrinsic :: iso_c_binding
  implicit none
  include 'mpif.h'
  integer(c_int), value :: source
  real(c_double) :: value
  integer :: status(MPI_STATUS_SIZE), count, error
  call MPI_Recv(value, 1, MPI_DOUBLE_PRECISION, source, 1, MPI_COMM_WORLD, status, error)
  call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, error)
  if (status(MPI_SOURCE) /= source .or. count /= 1) error stop 'the status is wrong'
end function

subroutine post_with_mpi(value, dest, request) bind(c)
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  real(c_double), intent(in) :: value
  integer(c_int), value :: dest
  integer(c_int), intent(out) :: request
  integer :: error
  call MPI_Isend(value, 1, MPI_REAL8, dest, 2, MPI_COMM_WORLD, request, error)
end subroutine

subroutine wait_with_f08(request, source) bind(c)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  type(MPI_Request), intent(inout) :: request
  integer(c_int), intent(out) :: source
  type(MPI_Status) :: status
  call MPI_Wait(request, status)
  source = status%MPI_SOURCE
end subroutine

function receive_probed_with_f08(message) result(value) bind(c)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  type(MPI_Message), intent(inout) :: message
  real(c_double) :: value
  call MPI_Mrecv(value, 1, MPI_DOUBLE_PRECISION, message, MPI_STATUS_IGNORE)
end function

function sum_in_place_with_f08(value) result(total) bind(c)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  real(c_double), value :: value
  real(c_double) :: total
  total = value
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
end function
