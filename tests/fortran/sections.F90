! Sections and expressions, on 2 ranks: each works, or is refused where adjx would keep its address.
module section_checks
  use checking
  implicit none
  integer, parameter :: large = 40000

  type :: cell_t
    real(c_double) :: density, pressure
  end type

  type :: grid_t
    real(c_double), allocatable :: owned(:)
    real(c_double), pointer :: lent(:)
    real(c_double) :: fixed(0:3)
  end type

contains

  subroutine kept_addresses()
    real(c_double), target :: u(3, 4), du(3, 4), v(4), dv(4)
    type(cell_t), target :: cells(4)
    type(adjx_request_t) :: request
    type(adjx_win_t) :: win
    type(adjx_type_t) :: row
    u = 0
    du = 0
    call ok(adjx_comm_record(comm, tape))
    call refused(adjx_send(u(2, :), du(2, :), 4, ADJX_F64, other, 0, comm), 'adjx_send: dx is a section with gaps')
    call refused(adjx_recv(v, cells%pressure, 4, ADJX_F64, other, 0, comm), "dy is the compiler's temporary")
    call refused(adjx_bcast(v, dv([1, 3]), 2, ADJX_F64, 0, comm), "adjx_bcast: dx is the compiler's temporary")
    call refused(adjx_allreduce(v, 2 * dv, u, du, 4, ADJX_F64, ADJX_SUM, comm), "dx is the compiler's temporary")
    call ok(adjx_comm_record(comm, ADJX_TAPE_NULL))
    call refused(adjx_irecv(u(2, :), count=4, type=ADJX_F64, source=other, tag=0, comm=comm, request=request), &
                 'adjx_irecv: y is a section')
    call refused(adjx_send_init(v + 1, dv, 4, ADJX_F64, other, 0, comm, request), "x is the compiler's temporary")
    call refused(adjx_win_create(u(2, :), du(2, :), 32, 8, comm, win), 'base is a section')
    call ok(adjx_type_vector(4, 1, 3, ADJX_F64, row))
    call refused(adjx_send(u(2, :), count=1, type=row, dest=other, tag=0, comm=comm), 'x is a section of 32 bytes')
    call refused(adjx_recv(u(2, :), count=1, type=row, source=other, tag=0, comm=comm), 'reach byte 80')
    call refused(adjx_bcast(u(2, :), count=5, type=ADJX_F64, root=0, comm=comm), 'reach byte 40')
    call ok(adjx_type_free(row))
  end subroutine

  ! The primal is copied in and out. Its shadow is contiguous, passive or late.
  subroutine blocking_calls()
    real(c_double), target :: u(3, 4, 2), du(3, 4), seeds(4)
    integer :: i
    u = reshape([(i + 100 * rank, i = 1, 24)], shape(u))
    call ok(adjx_comm_record(comm, tape))
    call ok(adjx_sendrecv_replace(u(2, 4:1:-2, :), seeds, 4, ADJX_F64, other, 0, other, 0, comm))
    call expect(all(u(2, 2, :) == [5, 17] + 100 * other) .and. u(2, 3, 1) == 8 + 100 * rank, 'a section is swapped')
    call ok(adjx_sendrecv_replace(u(1, :, 1), u(1, :, 1), 4, ADJX_F64, other, 0, other, 0, comm))
    seeds = [1, 2, 3, 4] + rank
    call ok(adjx_tape_reverse(tape))
    call expect(all(seeds == [1, 2, 3, 4] + other) .and. u(1, 4, 1) == 10 + 100 * other, 'its adjoint')
    call ok(adjx_tape_truncate(tape, 0))

    call ok(adjx_allreduce(u(1, :, 1), adjx_shadow_late(), u(3, :, 1), adjx_shadow_late(), 4, ADJX_F64, ADJX_SUM, comm))
    du = 0
    du(3, :) = [1, 2, 3, 4]
    call ok(adjx_tape_reverse_entry(tape, 1, dy=du(3, :), width=1))
    call ok(adjx_tape_reverse_entry(tape, 0, dx=du(2, :), width=1))
    call expect(all(du(2, :) == [2, 4, 6, 8]) .and. all(du(3, :) == 0), 'late shadows with gaps')
    call ok(adjx_tape_truncate(tape, 0))
    call ok(adjx_comm_record(comm, ADJX_TAPE_NULL))
  end subroutine

  ! Each copy is freed, and its memory used again, before the other rank receives.
  subroutine nonblocking_inputs()
    real(c_double), allocatable, target, asynchronous :: u(:, :), v(:), w(:)
    type(adjx_request_t) :: requests(4)
    integer :: i
    allocate (u(2, large), v(large), w(large))
    u = rank + 1
    call ok(adjx_isend(u(2, :), count=large, type=ADJX_F64, dest=other, tag=1, comm=comm, request=requests(1)))
    do i = 2, 3
      call ok(adjx_issend(i * u(1, :), count=large, type=ADJX_F64, dest=other, tag=i, comm=comm, request=requests(i)))
    end do
    call ok(adjx_iallreduce(u(1, :) - 9, y=w, count=large, type=ADJX_F64, op=ADJX_SUM, comm=comm, request=requests(4)))
    call ok(adjx_allreduce(u(1, :) * 0, y=v, count=large, type=ADJX_F64, op=ADJX_SUM, comm=comm))
    do i = 1, 3
      call ok(adjx_recv(v, count=large, type=ADJX_F64, source=other, tag=i, comm=comm))
      call expect(all(v == i * (other + 1)), 'an expression is sent')
    end do
    call ok(adjx_waitall(4, requests))
    call expect(all(w == -15), 'an expression is reduced')
  end subroutine

  subroutine swap(shadow)
    real(c_double), target :: shadow(0:)
    real(c_double) :: values(4)
    values = 0
    call ok(adjx_sendrecv_replace(values, shadow, 4, ADJX_F64, other, 0, other, 0, comm))
  end subroutine

  subroutine swap_assumed_size(values, shadow, explicit)
    real(c_double), target :: values(*), shadow(0:1, 0:*), explicit(0:3)
    call ok(adjx_sendrecv_replace(values, shadow, 4, ADJX_F64, other, 0, other, 0, comm))
    call ok(adjx_sendrecv_replace(values, explicit, 4, ADJX_F64, other, 0, other, 0, comm))
  end subroutine

  ! No variable is taken for a temporary, whatever its bounds. Each swap moves one shadow once.
  subroutine variables(grid)
    class(grid_t), target :: grid
    real(c_double), target :: v(4), store(0:3, 0:10), plain(0:3)
    real(c_double), allocatable, target :: owned(:)
    real(c_double), pointer :: remapped(:)
    real(c_double), pointer, contiguous :: square(:, :)
    allocate (owned(0:3), grid%owned(0:3), grid%lent(0:3))
    remapped(0:) => store(:, 0)
    square(0:1, 0:1) => store(:, 1)
    v = 0
    call ok(adjx_comm_record(comm, tape))
#define SWAP(shadow) call ok(adjx_sendrecv_replace(v, shadow, 4, ADJX_F64, other, 0, other, 0, comm))
    SWAP(plain)
    SWAP(owned)
    SWAP(remapped)
    SWAP(square)
    SWAP(grid%owned)
    SWAP(grid%lent)
    SWAP(grid%fixed)
    SWAP(store(0:3, 2))
    SWAP(store(0:3, 3:3))
    SWAP(store(0, 4))
    associate (named => store(:, 5))
      SWAP(named)
    end associate
    call swap(store(:, 6))
    call swap_assumed_size(v, store(:, 7), store(:, 8))
    plain = rank
    owned = rank
    store = rank
    grid%owned = rank
    grid%lent = rank
    grid%fixed = rank
    call ok(adjx_tape_reverse(tape))
    call expect(all([plain, owned, grid%owned, grid%lent, grid%fixed, store(:, 0:8)] == other), 'variables as shadows')
    deallocate (grid%lent)
  end subroutine
end module

program sections
  use section_checks
  implicit none
  type(grid_t) :: grid
  call start_test()
  call kept_addresses()
  call blocking_calls()
  call nonblocking_inputs()
  call variables(grid)
  deallocate (grid%owned)
  call end_test()
end program
