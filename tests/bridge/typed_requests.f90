! Usage: typed_requests [alltoallw | neighbours | nonblocking], on 2 ranks. Open MPI 5's Fortran
! bindings convert a w form's lists of types, and store them in the request that they get from C.
! With no argument, every part runs.
program typed_requests
  use mpi_f08
  implicit none
  integer, parameter :: requests_at_once = 20, ones(2) = 1, displs(2) = [0, 8]
  integer(MPI_ADDRESS_KIND), parameter :: wide_displs(2) = [0, 8]
  double precision, asynchronous :: x(2, requests_at_once), y(2, requests_at_once)
  type(MPI_Datatype) :: types(2)
  type(MPI_Comm) :: pair
  character(len=16) :: wanted
  integer :: rank

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call get_command_argument(1, wanted)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, [0, 1], ones, 2, [0, 1], ones, &
                                      MPI_INFO_NULL, .false., pair)
  call MPI_Type_contiguous(1, MPI_DOUBLE_PRECISION, types(1))
  call MPI_Type_commit(types(1))
  types(2) = types(1)
  call run_twice('alltoallw')
  call run_twice('neighbours')
  call run_twice('nonblocking')
  call MPI_Type_free(types(1))
  call MPI_Comm_free(pair)
  call MPI_Finalize()

contains

  subroutine run_twice(part)
    character(len=*), intent(in) :: part
    type(MPI_Request) :: requests(requests_at_once)
    integer :: round, i
    if (wanted /= '' .and. wanted /= part) return
    do round = 1, 2
      y = -1
      do i = 1, requests_at_once
        x(:, i) = 1000 * round + 10 * i + 2 * rank + [0, 1]
        call make_request(part, i, requests(i))
      end do
      if (part /= 'nonblocking') call MPI_Startall(requests_at_once, requests)
      call MPI_Waitall(requests_at_once, requests, MPI_STATUSES_IGNORE)
      do i = 1, requests_at_once
        if (any(y(:, i) /= 1000 * round + 10 * i + rank + [0, 2])) error stop 'wrong values'
        if (part /= 'nonblocking') call MPI_Request_free(requests(i))
      end do
    end do
    if (rank == 0) print *, part, sum(y)
  end subroutine

  subroutine make_request(part, i, request)
    character(len=*), intent(in) :: part
    integer, intent(in) :: i
    type(MPI_Request), intent(out) :: request
    select case (part)
    case ('alltoallw')
      call MPI_Alltoallw_init(x(1, i), ones, displs, types, y(1, i), ones, displs, types, &
                              MPI_COMM_WORLD, MPI_INFO_NULL, request)
    case ('neighbours')
      call MPI_Neighbor_alltoallw_init(x(1, i), ones, wide_displs, types, y(1, i), ones, &
                                       wide_displs, types, pair, MPI_INFO_NULL, request)
    case default
      call MPI_Ialltoallw(x(1, i), ones, displs, types, y(1, i), ones, displs, types, &
                          MPI_COMM_WORLD, request)
    end select
  end subroutine
end program
