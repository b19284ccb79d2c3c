! The body of a test of MPI's constants, for whichever of MPI's interfaces is in scope.
    real(c_double), target :: total, seed, parts(2), seeds(2)
    type(adjx_request_t) :: request
    call record()
    total = 2 + rank
    call ok(adjx_allreduce(MPI_IN_PLACE, y=total, dy=seed, count=1, type=ADJX_F64, op=ADJX_SUM, comm=comm))
    seed = 1 + rank
    call ok(adjx_tape_reverse(tape))
    call expect(total == 5 .and. seed == 3, 'a sum in place')
    call forget()

    parts = 7 + rank
    call ok(adjx_iallgather(MPI_IN_PLACE, MPI_IN_PLACE, 0, ADJX_TYPE_NULL, parts, seeds, 1, ADJX_F64, comm, request))
    call ok(adjx_wait(request))
    call expect(all(parts == [7, 8]), 'a gather in place')
    if (rank == 0) then
      call ok(adjx_scatter(parts, seeds, 1, ADJX_F64, MPI_IN_PLACE, seed, 1, ADJX_F64, 0, comm))
    else
      call ok(adjx_scatter(MPI_BOTTOM, MPI_BOTTOM, 1, ADJX_F64, total, seed, 1, ADJX_F64, 0, comm))
      call expect(total == 8, 'a scatter in place, with an ignored MPI_BOTTOM')
    end if

    call refused(adjx_send(MPI_BOTTOM, seed, 1, ADJX_I32, other, 0, comm), 'x is MPI_BOTTOM')
    call refused(adjx_send(MPI_IN_PLACE, seed, 1, ADJX_I32, other, 0, comm), 'x is MPI_IN_PLACE')
    call refused(adjx_bcast(MPI_STATUS_IGNORE, seed, 1, ADJX_I32, 0, comm), 'x is MPI_STATUS_IGNORE')
    call refused(adjx_recv(MPI_STATUSES_IGNORE, seed, 1, ADJX_I32, other, 0, comm), 'y is MPI_STATUSES_IGNORE')
    call record()
    call refused(adjx_send(total, MPI_BOTTOM, 1, ADJX_F64, other, 0, comm), 'dx is MPI_BOTTOM')
    call refused(adjx_bcast(total, adjx_in_place(), 1, ADJX_F64, 0, comm), 'dx is adjx_in_place()')
    call forget()
