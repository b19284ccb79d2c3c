! What the tests of the Fortran module share.
module checking
  use, intrinsic :: iso_c_binding
  use adjx
  implicit none
  type(adjx_comm_t) :: comm
  type(adjx_tape_t) :: tape
  integer :: rank, other

contains

  subroutine start_test()
    use mpi_f08, only: MPI_COMM_WORLD, MPI_Init
    call MPI_Init()
    call ok(adjx_init())
    call ok(adjx_comm_from_mpi(MPI_COMM_WORLD, comm))
    call ok(adjx_comm_rank(comm, rank))
    other = 1 - rank
    call ok(adjx_tape_create(tape))
  end subroutine

  subroutine end_test()
    use mpi_f08, only: MPI_Finalize
    call ok(adjx_tape_free(tape))
    call ok(adjx_comm_free(comm))
    call ok(adjx_finalize())
    call MPI_Finalize()
  end subroutine

  ! Whether the command line names this part of the test, or names none.
  logical function runs(part)
    character(*), intent(in) :: part
    character(40) :: chosen
    call get_command_argument(1, chosen)
    runs = chosen == part .or. chosen == ''
  end function

  subroutine record()
    call ok(adjx_comm_record(comm, tape))
  end subroutine

  subroutine forget()
    call ok(adjx_tape_truncate(tape, 0))
    call ok(adjx_comm_record(comm, ADJX_TAPE_NULL))
  end subroutine

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print *, 'FAILED on rank', rank, what
    error stop 1
  end subroutine

  subroutine ok(status)
    integer(c_int), intent(in) :: status
    call expect(status == ADJX_OK, adjx_error_message())
  end subroutine

  subroutine fails(status, expected, words)
    integer(c_int), intent(in) :: status, expected
    character(*), intent(in) :: words
    call expect(status == expected, adjx_status_name(status) // ' in place of: ' // words)
    call expect(index(adjx_error_message(), words) > 0, adjx_error_message())
  end subroutine

  subroutine refused(status, words)
    integer(c_int), intent(in) :: status
    character(*), intent(in) :: words
    call fails(status, ADJX_ERR_ARGUMENT, words)
  end subroutine
end module
