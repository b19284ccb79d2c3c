! Variables that reach adjx through the program's own procedures, on 2 ranks. The compiler copies a
! row for such a procedure. That works while the copy lasts, and is an error once it has gone.
module wrapper_checks
  use checking
  implicit none
  integer, parameter :: large = 40000
  character(*), parameter :: gone = 'was given no longer exists'

contains

  subroutine send_or_receive(x, dx, n)
    integer, intent(in) :: n
    real(c_double), target :: x(n), dx(n)
    if (rank == 0) call ok(adjx_send(x, dx, n, ADJX_F64, 1, 0, comm))
    if (rank == 1) call ok(adjx_recv(x, dx, n, ADJX_F64, 0, 0, comm))
  end subroutine

  subroutine sum_tail(x, dx)
    real(c_double), target :: x(*), dx(*)
    call ok(adjx_allreduce(adjx_in_place(), y=x(3), dy=dx(3), count=2, type=ADJX_F64, op=ADJX_SUM, comm=comm))
  end subroutine

  ! The sender's shadow is a row, and the receiver learns of the sender's failure.
  subroutine row_as_shadow()
    real(c_double), target :: u(3, 4), du(3, 4)
    u = 1
    du = 0
    call record()
    if (rank == 0) call send_or_receive(u(2, :), du(2, :), 4)
    if (rank == 1) call send_or_receive(u(:, 1:2), du(:, 1:2), 4)
    call ok(adjx_barrier(comm))
    call ok(adjx_sendrecv_replace(u(:, 3), du(:, 3), 3, ADJX_F64, other, 0, other, 0, comm))
    if (rank == 0) call fails(adjx_tape_reverse(tape), ADJX_ERR_STATE, 'the dx that adjx_send ' // gone)
    if (rank == 1) call expect(adjx_tape_reverse(tape) == ADJX_ERR_PEER, 'the failure reaches the peer')
    call forget()
  end subroutine

  subroutine inside_a_row()
    real(c_double), target :: u(3, 4), du(3, 4), seeds(2)
    u = 1
    du = 0
    call record()
    call sum_tail(u(2, :), du(2, :))
    call fails(adjx_tape_reverse_range(tape, 0, 2, 1), ADJX_ERR_STATE, 'the dy that adjx_allreduce ' // gone)
    ! Shadows that are given to the sweep take the place of the recorded ones.
    seeds = [1, 2]
    call ok(adjx_tape_reverse_entry(tape, 1, dy=seeds, width=1))
    call ok(adjx_tape_reverse_entry(tape, 0, dx=seeds, width=1))
    call expect(all(seeds == [2, 4]), 'shadows that are given late')
    call fails(adjx_tape_reverse_entry(tape, 1, width=1), ADJX_ERR_STATE, gone)
    call fails(adjx_tape_reverse_entry(tape, 0, width=1), ADJX_ERR_STATE, gone)
    call forget()
  end subroutine

  recursive subroutine sum_with_local_shadow(depth)
    integer, intent(in) :: depth
    real(c_double), target :: x(64), dx(64)
    x = 0
    if (depth == 0) call sum_tail(x, dx)
    if (depth > 0) call sum_with_local_shadow(depth - 1)
  end subroutine

  subroutine apply(binding, u, du)
    type(adjx_binding_t), intent(in) :: binding
    real(c_double), target :: u(4), du(4)
    call ok(adjx_apply(binding, [c_loc(u)], [c_loc(du)]))
  end subroutine

  subroutine other_ends()
    real(c_double), allocatable, target :: dx(:)
    real(c_double), target :: u(3, 4), du(3, 4)
    type(adjx_request_t) :: request
    type(adjx_binding_t) :: binding
    u = 0
    du = 0
    allocate (dx(4))
    call ok(adjx_bcast_init(u, dx, 4, ADJX_F64, 0, comm, request))
    call record()
    call ok(adjx_start(request))
    call ok(adjx_wait(request))
    deallocate (dx)
    call fails(adjx_tape_reverse(tape), ADJX_ERR_STATE, 'the dx that adjx_bcast_init ' // gone)
    call fails(adjx_start(request), ADJX_ERR_STATE, gone)
    call ok(adjx_request_free(request))
    call ok(adjx_tape_truncate(tape, 0))

    allocate (dx(4))
    dx = 0
    call ok(adjx_bcast(u, dx, 4, ADJX_F64, 0, comm))
    dx = [dx, 1d0]
    call fails(adjx_tape_reverse(tape), ADJX_ERR_STATE, gone)
    call ok(adjx_tape_truncate(tape, 0))
    deallocate (dx)

    call sum_with_local_shadow(2)
    call fails(adjx_tape_reverse(tape), ADJX_ERR_STATE, gone)
    call ok(adjx_tape_truncate(tape, 0))

    call ok(adjx_halo_cartesian(adjx_cartesian_t(dimensions=1, cells=2, widths=1, ranks=2, is_periodic=1), &
                                1, [ADJX_F64], comm, binding))
    call apply(binding, u(2, :), du(2, :))
    call fails(adjx_tape_reverse(tape), ADJX_ERR_STATE, 'the shadow that adjx_apply ' // gone)
    call forget()
    call ok(adjx_binding_free(binding))
  end subroutine

  subroutine post(x, n, sends, request)
    integer, intent(in) :: n
    real(c_double), target :: x(n)
    logical, intent(in) :: sends
    type(adjx_request_t), intent(out) :: request
    if (sends) call ok(adjx_isend(x, count=n, type=ADJX_F64, dest=other, tag=1, comm=comm, request=request))
    if (.not. sends) call ok(adjx_irecv(x, count=n, type=ADJX_F64, source=other, tag=2, comm=comm, request=request))
  end subroutine

  ! Each copy is freed, and its memory wanted again, before the other rank receives.
  subroutine rows_are_sent()
    real(c_double), allocatable, target :: u(:, :), v(:)
    type(adjx_request_t) :: requests(3)
    integer :: row
    allocate (u(3, large), v(large))
    do row = 1, 3
      u(row, :) = row + 10 * rank
      call post(u(row, :), large, .true., requests(row))
    end do
    call ok(adjx_request_free(requests(2)))
    call post(u(1, :), 0, .false., requests(2))
    call ok(adjx_cancel(requests(2)))
    call ok(adjx_barrier(comm))
    do row = 1, 3
      call ok(adjx_recv(v, count=large, type=ADJX_F64, source=other, tag=1, comm=comm))
      call expect(all(v == row + 10 * other), 'a row is sent from its copy')
    end do
    call ok(adjx_waitall(3, requests))
    call ok(adjx_barrier(comm))
  end subroutine

  recursive subroutine send_from_frame(depth, sends_array, request)
    integer, intent(in) :: depth
    logical, intent(in) :: sends_array
    type(adjx_request_t), intent(out) :: request
    real(c_double), target :: x(64)
    x = depth
    if (depth > 0) then
      call send_from_frame(depth - 1, sends_array, request)
    else if (sends_array) then
      call ok(adjx_issend(x, count=64, type=ADJX_F64, dest=rank, tag=3, comm=comm, request=request))
    else
      call ok(adjx_issend(x(1) + 7, count=1, type=ADJX_F64, dest=rank, tag=3, comm=comm, request=request))
    end if
  end subroutine

  ! adjx copies a scalar input. It cannot keep an array on the stack.
  subroutine inputs_on_the_stack()
    real(c_double), target :: y(64)
    type(adjx_request_t) :: request
    call send_from_frame(2, .false., request)
    call ok(adjx_recv(y, count=1, type=ADJX_F64, source=rank, tag=3, comm=comm))
    call ok(adjx_wait(request))
    call expect(y(1) == 7, 'a scalar expression')
    call send_from_frame(2, .true., request)
    call fails(adjx_wait(request), ADJX_ERR_STATE, 'the x that adjx_issend ' // gone)
    call ok(adjx_request_free(request))
    call ok(adjx_recv(y, count=64, type=ADJX_F64, source=rank, tag=3, comm=comm))
  end subroutine

  subroutine get(y, win)
    real(c_double), target :: y(3)
    type(adjx_win_t), intent(in) :: win
    call ok(adjx_get(y, count=3, type=ADJX_F64, target_rank=other, target_disp=0, target_count=3, &
                     target_type=ADJX_F64, win=win))
  end subroutine

  subroutine expose(base, win)
    real(c_double), target :: base(4)
    type(adjx_win_t), intent(out) :: win
    call ok(adjx_win_create(base, bytes=32, disp_unit=8, comm=comm, win=win))
  end subroutine

  subroutine rows_are_not_received()
    real(c_double), target :: u(3, 4)
    type(adjx_request_t) :: request
    type(adjx_win_t) :: win
    u = 0
    call post(u(2, :), 4, .false., request)
    call ok(adjx_send(u, count=4, type=ADJX_F64, dest=other, tag=2, comm=comm))
    call fails(adjx_wait(request), ADJX_ERR_STATE, 'the y that adjx_irecv ' // gone)
    call ok(adjx_request_free(request))
    call expose(u(2, :), win)
    call fails(adjx_win_fence(0, win), ADJX_ERR_STATE, 'the base that adjx_win_create ' // gone)
    call ok(adjx_win_free(win))
  end subroutine

  ! The copies last for the whole gradient, so this program is right.
  subroutine whole_gradient(x, dx)
    real(c_double), target :: x(4), dx(4)
    real(c_double), target :: y(4), dy(4)
    type(adjx_request_t) :: requests(2)
    call ok(adjx_irecv(y, dy, 4, ADJX_F64, other, 0, comm, requests(1)))
    call ok(adjx_isend(x, dx, 4, ADJX_F64, other, 0, comm, requests(2)))
    call ok(adjx_waitall(2, requests))
    dy = 2 * y
    call ok(adjx_tape_reverse(tape))
  end subroutine

  ! No false alarms.
  subroutine right_programs()
    real(c_double), target :: u(3, 4), du(3, 4)
    real(c_double), allocatable, target :: y(:), dy(:)
    type(adjx_request_t) :: request
    type(adjx_win_t) :: win
    integer(c_size_t) :: mark
    integer :: row, done
    u = 3 + rank
    du = 0
    call record()
    do row = 1, 3
      call whole_gradient(u(row, :), du(row, :))
      call ok(adjx_tape_truncate(tape, 0))
    end do
    call expect(all(du == 2 * u), 'the gradient of a sum of squares')

    ! Entries whose shadows have gone stay on the tape, but are not reversed. The primal is a row.
    call sum_tail(u(1, :), du(1, :))
    call ok(adjx_tape_mark(tape, mark))
    call sum_tail(u(2, :), du(:, 1:2))
    du = 1
    call ok(adjx_tape_reverse_range(tape, mark, mark + 2, 1_c_size_t))
    call expect(du(3, 1) == 2 .and. du(1, 2) == 2, 'a later range')
    call forget()

    ! A buffer is the program's again once its request is known to be complete.
    allocate (y(4), dy(4))
    call ok(adjx_irecv(y, dy, 4, ADJX_F64, other, 0, comm, request))
    call ok(adjx_send(u, du, 4, ADJX_F64, other, 0, comm))
    deallocate (dy)
    done = 0
    do while (done == 0)
      call ok(adjx_request_is_complete(request, done))
    end do
    deallocate (y)
    call ok(adjx_wait(request))

    ! And the output of a get, once its fence has passed.
    allocate (y(3))
    u = rank
    call expose(u, win)
    call ok(adjx_win_fence(0, win))
    call get(y, win)
    call ok(adjx_win_fence(0, win))
    call expect(all(y == other), 'a get')
    deallocate (y)
    call ok(adjx_win_fence(ADJX_MODE_NOSUCCEED, win))
    call ok(adjx_win_free(win))
  end subroutine
end module

program wrappers
  use wrapper_checks
  implicit none
  call start_test()
  if (runs('row')) call row_as_shadow()
  if (runs('inside')) call inside_a_row()
  if (runs('ends')) call other_ends()
  if (runs('sent')) call rows_are_sent()
  if (runs('stack')) call inputs_on_the_stack()
  if (runs('received')) call rows_are_not_received()
  if (runs('right')) call right_programs()
  call end_test()
end program
