! The fragment "Code in the style of Tapenade" from docs/fortran.md in release 0.3 (commit e94e361).
! A send, and later its adjoint, stand where the fragment has "...". It runs on 2 ranks.
program tapenade
  use checking
  implicit none
  integer, parameter :: n = 3, tag = 7
  double precision, target :: x(n), xb(n), y(n), yb(n)
  integer(c_size_t) :: post, completion, send, stack(2)
  type(adjx_request_t) :: request
  integer :: status, source, depth = 0

  call start_test()
  call record()
  source = other
  x = [1, 2, 3] + 10 * rank

  ! Forwards
  status = adjx_tape_mark(tape, post)
  status = adjx_irecv(y, adjx_shadow_late(), n, ADJX_F64, source, tag, comm, request)
  call pushinteger8(post)
  call ok(adjx_tape_mark(tape, send))
  call ok(adjx_send(x, adjx_shadow_late(), n, ADJX_F64, other, tag, comm))
  status = adjx_tape_mark(tape, completion)
  status = adjx_wait(request)
  call pushinteger8(completion)

  call expect(all(y == [1, 2, 3] + 10 * other), 'the values')
  xb = 1
  yb = [4, 5, 6] * (rank + 1)

  ! Backwards
  call popinteger8(completion)
  status = adjx_tape_reverse_entry(tape, completion, dy=yb, width=1_c_size_t)
  call ok(adjx_tape_reverse_entry(tape, send + 1, width=1_c_size_t))
  call ok(adjx_tape_reverse_entry(tape, send, dx=xb, width=1_c_size_t))
  call popinteger8(post)
  status = adjx_tape_reverse_entry(tape, post, width=1_c_size_t)

  call ok(status)
  call ok(adjx_flush(tape))
  call expect(all(xb == 1 + [4, 5, 6] * (other + 1)) .and. all(yb == 0), 'the adjoints')
  call forget()
  call end_test()

contains

  subroutine pushinteger8(value)
    integer(c_size_t), intent(in) :: value
    depth = depth + 1
    stack(depth) = value
  end subroutine

  subroutine popinteger8(value)
    integer(c_size_t), intent(out) :: value
    value = stack(depth)
    depth = depth - 1
  end subroutine
end program
