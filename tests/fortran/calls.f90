! The Fortran module on 3 ranks: each kind of argument, with answers worked out by hand.
module checks
  use checking
  implicit none
  integer :: next, previous

contains

  integer(c_int) function double_it(data) bind(C)
    type(c_ptr), intent(in) :: data
    real(c_double), pointer :: shadow
    call c_f_pointer(data, shadow)
    shadow = 2 * shadow
    double_it = ADJX_OK
  end function

  subroutine messages()
    real(c_double), target, asynchronous :: x(3, 2), dx(3, 2), y(4), dy(4)
    type(adjx_request_t) :: requests(2)
    type(adjx_envelope_t) :: envelopes(2)
    type(adjx_type_t) :: row
    type(c_ptr) :: address
    type(c_funptr) :: callback
    x = reshape([1, 2, 3, 4, 5, 6] + 10 * rank, shape(x))
    dx = 0
    y = 0
    dy = [1, 2, 3, 4] + rank
    address = c_loc(dx(2, 2))
    callback = c_funloc(double_it)
    call ok(adjx_tape_push(tape, callback, address, c_sizeof(address)))
    call ok(adjx_type_vector(2, 1, 3, ADJX_F64, row))
    call ok(adjx_irecv(y, dy, 4_c_size_t, ADJX_F64, ADJX_ANY_SOURCE, ADJX_ANY_TAG, comm, requests(1)))
    call ok(adjx_isend(x(2, 1), dx(2, 1), 1, row, next, 7, comm, requests(2)))
    call ok(adjx_waitall(2, requests, envelopes))
    call ok(adjx_type_free(row))
    call expect(all(y == [2 + 10 * previous, 5 + 10 * previous, 0, 0]), 'a row arrives')
    call expect(envelopes(1)%count == 2 .and. envelopes(1)%source == previous, 'its envelope')
    call ok(adjx_tape_reverse(tape))
    call expect(all(dx(2, :) == [1 + next, 2 * (2 + next)]) .and. all(dy(1:2) == 0), 'its adjoint')
    call ok(adjx_tape_truncate(tape, 0))
  end subroutine

  subroutine collectives()
    real(c_float), target :: value, seed
    integer, target :: gathered(3)
    value = real(rank + 2)
    seed = 1
    call ok(adjx_allreduce(adjx_in_place(), y=value, dy=seed, count=1, type=ADJX_F32, op=ADJX_PROD, comm=comm))
    call ok(adjx_allgatherv([rank, rank], send_count=rank, send_type=ADJX_I32, y=gathered, &
                            recv_counts=int([0, 1, 2], c_size_t), recv_type=ADJX_I32, comm=comm))
    call ok(adjx_tape_reverse(tape))
    call expect(value == 24 .and. seed == 72 / (rank + 2), 'a product in place')
    call expect(all(gathered == [1, 2, 2]), 'ragged integers')
    call ok(adjx_tape_truncate(tape, 0))
  end subroutine

  subroutine late_shadows()
    real(c_double) :: x, y, xb, yb
    integer(c_size_t) :: first
    x = rank
    call ok(adjx_tape_mark(tape, first))
    call ok(adjx_scan(x, adjx_shadow_late(), y, adjx_shadow_late(), 1, ADJX_F64, ADJX_SUM, comm))
    xb = 0
    yb = 1
    call ok(adjx_tape_reverse_entry(tape, first + 1, dy=yb, width=1_c_size_t))
    call ok(adjx_tape_reverse_entry(tape, first, dx=xb, width=1_c_size_t))
    call expect(xb == 3 - rank .and. yb == 0, 'late shadows')
    call ok(adjx_tape_truncate(tape, first))
  end subroutine

  subroutine plans()
    character(*), parameter :: text = 'symbol n' // new_line('a') // 'let m = n * rank'
    character(c_char), target :: name(2) = ['n', c_null_char]
    real(c_double), target :: u(0:3), du(0:3)
    type(adjx_plan_t) :: plan
    type(adjx_binding_t) :: binding
    integer(c_int64_t) :: m
    call expect(adjx_plan_compile('?', 1, 'a longer name', comm, plan) /= ADJX_OK, 'a bad plan')
    call expect(index(adjx_error_message(), 'a longer name:1:1') > 0, adjx_error_message())
    call ok(adjx_plan_compile(text, len(text), 'inline', comm, plan))
    call ok(adjx_plan_bind(plan, 1, [adjx_symbol_t(c_loc(name), 5)], comm, binding))
    call ok(adjx_binding_get_value(binding, 'm   ', m))
    call expect(m == 5 * rank, 'a value of a plan')
    call ok(adjx_binding_free(binding))
    call ok(adjx_plan_free(plan))
    call ok(adjx_halo_cartesian(adjx_cartesian_t(dimensions=1, cells=2, widths=1, ranks=3, is_periodic=1), &
                                1, [ADJX_F64], comm, binding))
    u = [0, 1, 2, 0] + 10 * rank
    du = 1
    call ok(adjx_apply(binding, [c_loc(u)], [c_loc(du)]))
    call ok(adjx_tape_reverse(tape))
    call expect(u(0) == 2 + 10 * previous .and. all(du == [0, 2, 2, 0]), 'a halo')
    call ok(adjx_binding_free(binding))
    call ok(adjx_tape_truncate(tape, 0))
  end subroutine

  subroutine windows()
    type(c_ptr) :: base, dbase
    type(adjx_win_t) :: win
    real(c_double), pointer :: cell, dcell
    real(c_double), target :: x, dx
    call ok(adjx_win_allocate(8, 8, comm, base, dbase, win))
    call c_f_pointer(base, cell)
    call c_f_pointer(dbase, dcell)
    x = rank
    dx = 0
    call ok(adjx_win_fence(0, win))
    call ok(adjx_put(x, dx, 1, ADJX_F64, next, 0, 1, ADJX_F64, win))
    call ok(adjx_win_fence(ADJX_MODE_NOSUCCEED, win))
    dcell = 5 + rank
    call ok(adjx_tape_reverse(tape))
    call expect(cell == previous .and. dx == 5 + next, 'a put')
    call ok(adjx_tape_truncate(tape, 0))
    call ok(adjx_barrier(comm))
    call ok(adjx_win_lock(ADJX_LOCK_SHARED, next, 0, win))
    call ok(adjx_get(x, dx, 1, ADJX_F64, next, 0, 1, ADJX_F64, win))
    call ok(adjx_win_unlock(next, win))
    call ok(adjx_barrier(comm))
    dx = 3 + rank
    call ok(adjx_tape_reverse(tape))
    call expect(x == rank .and. dcell == 3 + previous, 'a get under a lock')
    call ok(adjx_win_free(win))
  end subroutine

  subroutine texts_and_structs()
    type(adjx_info_t) :: info
    type(adjx_stats_t) :: stats
    type(adjx_config_t) :: config
    type(adjx_descriptor_t) :: barrier
    type(adjx_setting_t), pointer :: setting
    call expect(all([info%size, stats%size, config%size, barrier%size] == &
                    [c_sizeof(info), c_sizeof(stats), c_sizeof(config), c_sizeof(barrier)]), 'sizes')
    call ok(adjx_get_info(info))
    call expect(info%max_tag == huge(0) .and. index(adjx_string(info%ucx_version), '1.') == 1, 'info')
    call ok(adjx_execute(adjx_descriptor_t(kind=ADJX_KIND_BARRIER, comm=comm)))
    call expect(adjx_status_name(adjx_barrier(ADJX_COMM_NULL)) == 'ADJX_ERR_HANDLE', 'a status')
    call expect(index(adjx_error_message(), 'adjx_barrier') > 0, 'its message')
    setting => adjx_get_setting(0)
    call expect(adjx_string(setting%variable) == 'ADJX_WORKER', 'a setting')
  end subroutine
end module

subroutine with_the_older_mpi_module()
  use mpi, only: MPI_COMM_SELF
  use checks
  implicit none
  type(adjx_comm_t) :: alone
  integer :: ranks
  call ok(adjx_comm_from_mpi(MPI_COMM_SELF, alone))
  call ok(adjx_comm_size(alone, ranks))
  call expect(ranks == 1, 'an integer communicator')
  call expect(adjx_comm_from_mpi(12345, alone) == ADJX_ERR_ARGUMENT, 'a wrong one')
end subroutine

program calls
  use mpi_f08, only: MPI_COMM_WORLD, MPI_Init, MPI_Finalize
  use checks
  implicit none
  call MPI_Init()
  call ok(adjx_init(adjx_config_t(progress=ADJX_PROGRESS_THREAD)))
  call ok(adjx_comm_from_mpi(MPI_COMM_WORLD, comm))
  call ok(adjx_comm_rank(comm, rank))
  next = modulo(rank + 1, 3)
  previous = modulo(rank - 1, 3)
  call ok(adjx_tape_create(tape))
  call ok(adjx_comm_record(comm, tape))
  call messages()
  call collectives()
  call late_shadows()
  call plans()
  call windows()
  call texts_and_structs()
  call with_the_older_mpi_module()
  call ok(adjx_finalize())
  call MPI_Finalize()
end program
