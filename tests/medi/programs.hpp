// Programs of AMPI_ calls. Each runs with a tool's numbers, and with doubles, which MPI carries.
#pragma once

#include <medi/medi.hpp>

#include <string>
#include <vector>

using namespace medi;

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            adjx::ampi::fail((__FILE__ ":" + std::to_string(__LINE__) + ": " #condition).c_str()); \
    } while (0)

template <class T> struct programs {
    enum {
        N = 6
    };
    using numbers = std::vector<T>;
    using program = numbers (programs::*)(const numbers &x);

    AMPI_Datatype type;
    AMPI_Datatype pair_type;
    MPI_Comm comm;
    int rank = getCommRank(comm);
    int size = getCommSize(comm);
    int right = (rank + 1) % size;
    int left = (rank + size - 1) % size;

    programs(AMPI_Datatype number, AMPI_Datatype pair, MPI_Comm ranks)
        : type(number), pair_type(pair), comm(ranks)
    {
    }

    // Every third is passive.
    numbers spread(const numbers &x, int count) const
    {
        numbers made(static_cast<size_t>(count));
        for (int i = 0; i < count; i++)
            made[i] = i % 3 == 2 ? T(0.5 + 0.25 * rank) : T(x[i % N] * (1 + 1.0 / (i + 1)));
        return made;
    }

    static void append(numbers &y, const numbers &more)
    {
        y.insert(y.end(), more.begin(), more.end());
    }

    numbers wildcards(const numbers &x)
    {
        numbers y(static_cast<size_t>(N * size));
        std::vector<AMPI_Request> sends(static_cast<size_t>(size));
        for (int to = 0; to < size; to++)
            AMPI_Isend(x.data(), 1 + (rank + to) % N, type, to, rank, comm, &sends[to]);
        for (int i = 0; i < size; i++) {
            AMPI_Status status;
            numbers got(N);
            int count = 0;
            AMPI_Recv(got.data(), N, type, AMPI_ANY_SOURCE, AMPI_ANY_TAG, comm, &status);
            AMPI_Get_count(&status, type, &count);
            EXPECT(status.MPI_TAG == status.MPI_SOURCE &&
                   count == 1 + (status.MPI_SOURCE + rank) % N);
            std::copy(got.begin(), got.end(), y.begin() + N * status.MPI_SOURCE);
        }
        AMPI_Waitall(size, sends.data(), AMPI_STATUSES_IGNORE);
        AMPI_Barrier(comm);
        return y;
    }

    // The list mixes sends, receives and a passive message, and each result is used at once.
    numbers waitany(const numbers &x)
    {
        const int counts[] = {1, 64, 65, 3000};
        numbers sent[4], got[4], y;
        AMPI_Request requests[10];
        int neighbour = -1;
        for (int i = 0; i < 4; i++) {
            sent[i] = spread(x, counts[i]);
            got[i] = spread(x, counts[i] + 2);
            AMPI_Irecv(got[i].data(), counts[i] + 2, type, left, 5, comm, &requests[i]);
            AMPI_Isend(sent[i].data(), counts[i], type, right, 5, comm, &requests[4 + i]);
        }
        AMPI_Irecv(&neighbour, 1, AMPI_INT, left, 6, comm, &requests[8]);
        AMPI_Issend(&rank, 1, AMPI_INT, right, 6, comm, &requests[9]);
        for (int index = 0; index != AMPI_UNDEFINED;) {
            AMPI_Waitany(10, requests, &index, AMPI_STATUS_IGNORE);
            if (index >= 0 && index < 4)
                got[index][0] = got[index][0] * x[index];
        }
        EXPECT(neighbour == left && requests[0] == AMPI_REQUEST_NULL);
        for (const numbers &each : got)
            append(y, each);
        return y;
    }

    numbers persistent(const numbers &x)
    {
        numbers out = x, in(N);
        AMPI_Request requests[2];
        AMPI_Recv_init(in.data(), N, type, left, 1, comm, &requests[0]);
        AMPI_Send_init(out.data(), N, type, right, 1, comm, &requests[1]);
        for (int round = 0; round < 3; round++) {
            AMPI_Startall(2, requests);
            int done = 0;
            int indices[2];
            AMPI_Status statuses[2];
            while (round == 0 && done == 0)
                AMPI_Request_get_status(requests[0], &done, statuses);
            while (round == 1 && done != AMPI_UNDEFINED)
                AMPI_Waitsome(2, requests, &done, indices, statuses);
            for (done = 0; done == 0;)
                AMPI_Testall(2, requests, &done, statuses);
            for (int i = 0; i < N; i++)
                out[i] = in[i] * x[(i + 1) % N];
        }
        AMPI_Request_free(&requests[0]);
        AMPI_Request_free(&requests[1]);
        return out;
    }

    // One list starts a long message, a passive one between others with its tag, and one to nobody.
    // The last send is freed while it is active.
    numbers mixed_starts(const numbers &x)
    {
        const int length = 1500;
        numbers out = spread(x, length), in = spread(x, length + 2);
        int neighbour = -1;
        AMPI_Request requests[7];
        AMPI_Recv_init(in.data(), length, type, left, 3, comm, &requests[0]);
        AMPI_Recv_init(&neighbour, 1, AMPI_INT, left, 3, comm, &requests[1]);
        AMPI_Recv_init(&in[length], 2, type, AMPI_ANY_SOURCE, 3, comm, &requests[2]);
        AMPI_Send_init(x.data(), 1, type, AMPI_PROC_NULL, 3, comm, &requests[3]);
        AMPI_Send_init(out.data(), length, type, right, 3, comm, &requests[4]);
        AMPI_Send_init(&rank, 1, AMPI_INT, right, 3, comm, &requests[5]);
        AMPI_Ssend_init(x.data(), 1, type, right, 3, comm, &requests[6]);
        AMPI_Startall(7, requests);
        for (int index = 0; index != AMPI_UNDEFINED;)
            AMPI_Waitany(7, requests, &index, AMPI_STATUS_IGNORE);
        for (int i = 0; i < length; i += 100)
            out[i] = in[i + 1] * in[length];
        AMPI_Startall(7, requests);
        AMPI_Request_free(&requests[6]);
        AMPI_Status statuses[6];
        AMPI_Waitall(6, requests, statuses);
        int count = 0;
        AMPI_Get_count(&statuses[2], type, &count);
        EXPECT(neighbour == left && count == 1 && statuses[2].MPI_SOURCE == left);
        for (int i = 0; i < 6; i++)
            AMPI_Request_free(&requests[i]);
        AMPI_Barrier(comm);
        return in;
    }

    numbers probes(const numbers &x)
    {
        numbers y;
        for (const int count : {0, 3, 2000}) {
            const numbers sent = spread(x, count);
            AMPI_Request request;
            AMPI_Message message;
            AMPI_Status status;
            int found = 0;
            AMPI_Isend(sent.data(), count, type, right, 2, comm, &request);
            AMPI_Request_free(&request);
            AMPI_Probe(left, 2, comm, &status);
            AMPI_Get_count(&status, AMPI_BYTE, &found);
            EXPECT(sizeof(T) != 16 || found == 16 * count);
            AMPI_Test_cancelled(&status, &found);
            EXPECT(found == 0);
            AMPI_Mprobe(left, 2, comm, &message, &status);
            AMPI_Get_count(&status, type, &found);
            EXPECT(found == count);
            numbers got(static_cast<size_t>(count));
            AMPI_Mrecv(got.data(), count, type, &message, &status);
            AMPI_Get_count(&status, AMPI_BYTE, &found);
            EXPECT(found == static_cast<int>(sizeof(T)) * count);
            AMPI_Sendrecv(x.data(), 1, type, AMPI_PROC_NULL, 0, got.data(), count, type,
                          AMPI_PROC_NULL, 0, comm, &status);
            append(y, got);
            AMPI_Barrier(comm);
        }
        return y;
    }

    numbers reductions(const numbers &x)
    {
        const numbers sent = spread(x, N);
        numbers y;
        for (const AMPI_Op &op : {AMPI_SUM, AMPI_PROD, AMPI_MIN, AMPI_MAX}) {
            numbers all(N), rooted = sent, scanned(N), before = sent;
            numbers mine = rank % 2 == 0 ? x : numbers(N, T(1.01 + 0.07 * rank));
            AMPI_Request request;
            AMPI_Iallreduce(mine.data(), all.data(), N, type, op, comm, &request);
            AMPI_Reduce(rank == size - 1 ? AMPI_IN_PLACE : static_cast<const void *>(sent.data()),
                        rooted.data(), N, type, op, size - 1, comm);
            AMPI_Scan(sent.data(), scanned.data(), N, type, op, comm);
            AMPI_Exscan(x.data(), before.data(), N, type, op, comm);
            AMPI_Wait(&request, AMPI_STATUS_IGNORE);
            for (const numbers &each : {all, rooted, scanned, rank != 0 ? before : sent})
                append(y, each);
        }
        return y;
    }

    // Not commutative: it composes the maps t -> a t + b.
    // NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
    static void compose(void *first, void *second, int *count, MPI_Datatype * /*type*/)
    {
        const T *f = static_cast<T *>(first);
        T *g = static_cast<T *>(second);
        for (int i = 0; i < *count; i++, f += 2, g += 2) {
            g[1] = g[0] * f[1] + g[1];
            g[0] = g[0] * f[0];
        }
    }

    numbers operators(const numbers &x)
    {
        numbers all = x, scanned(N), rooted(N), y;
        AMPI_Op op;
        AMPI_Datatype map = nullptr;
        AMPI_Request request;
        AMPI_Op_create(compose, 0, &op);
        AMPI_Type_create_contiguous(2, type, &map);
        AMPI_Type_commit(&map);
        AMPI_Iallreduce(AMPI_IN_PLACE, all.data(), N / 2, map, op, comm, &request);
        AMPI_Scan(x.data(), scanned.data(), N / 2, map, op, comm);
        AMPI_Reduce(x.data(), rooted.data(), N / 2, map, op, 0, comm);
        AMPI_Wait(&request, AMPI_STATUS_IGNORE);
        AMPI_Type_free(&map);
        AMPI_Op_free(&op);
        for (const AMPI_Op &which : {AMPI_MINLOC, AMPI_MAXLOC}) {
            PairWithInt<T> mine[2] = {{x[0], rank}, {T(1.0), size - rank}}, best[2];
            AMPI_Allreduce(mine, best, 2, pair_type, which, comm);
            EXPECT(best[1].b == 1);
            y.push_back(best[0].a * (best[0].b + 1.0));
        }
        for (const numbers &each : {all, scanned, rooted})
            append(y, each);
        return y;
    }

    numbers movements(const numbers &x)
    {
        std::vector<int> counts, displs, mutual;
        for (int i = 0; i < size; i++) {
            counts.push_back(i % 3);
            displs.push_back(3 * (size - 1 - i));
            mutual.push_back((i + rank) % 3);
        }
        const numbers sent = spread(x, 3 * size);
        std::vector<numbers> got(11, spread(x, 3 * size + 1));
        const int root = size / 2;
        const void *const in_place = AMPI_IN_PLACE;
        AMPI_Request requests[3];
        AMPI_Ibcast(got[0].data(), 3, type, root, comm, &requests[0]);
        AMPI_Gather(sent.data(), 3, type, got[1].data(), 3, type, root, comm);
        AMPI_Gatherv(rank == root ? in_place : sent.data(), counts[rank], type, got[2].data(),
                     counts.data(), displs.data(), type, root, comm);
        AMPI_Iscatter(sent.data(), 3, type,
                      rank == root ? const_cast<void *>(in_place) : got[3].data(), 3, type, root,
                      comm, &requests[1]);
        AMPI_Scatterv(sent.data(), counts.data(), displs.data(), type, got[4].data(), counts[rank],
                      type, root, comm);
        AMPI_Allgather(AMPI_IN_PLACE, 0, type, got[5].data(), 3, type, comm);
        AMPI_Iallgatherv(sent.data(), counts[rank], type, got[6].data(), counts.data(),
                         displs.data(), type, comm, &requests[2]);
        AMPI_Alltoall(sent.data(), 3, type, got[7].data(), 3, type, comm);
        AMPI_Alltoall(AMPI_IN_PLACE, 0, type, got[8].data(), 2, type, comm);
        AMPI_Alltoallv(sent.data(), mutual.data(), displs.data(), type, got[9].data(),
                       mutual.data(), displs.data(), type, comm);
        AMPI_Bcast(got[10].data(), 3, type, 0, comm);
        AMPI_Waitall(3, requests, AMPI_STATUSES_IGNORE);
        numbers y;
        for (const numbers &each : got)
            append(y, each);
        return y;
    }

    numbers datatypes(const numbers &x)
    {
        struct particle {
            char name[3];
            T place[2];
            long id;
            T mass;
        } out[2], in[2];
        for (int i = 0; i < 2; i++)
            out[i] = {"ab", {x[i], x[i + 2]}, (1L << 40) + rank, x[i + 4]};
        const auto at = [&out](const void *field) {
            return static_cast<const char *>(field) - reinterpret_cast<char *>(out);
        };
        const int lengths[] = {3, 2, 1, 1}, sizes[] = {3, 4}, subsizes[] = {2, 3},
                  starts[] = {1, 0}, places[] = {7, 0, 4};
        const MPI_Aint offsets[] = {0, at(out->place), at(&out->id), at(&out->mass)};
        AMPI_Datatype fields[] = {AMPI_CHAR, type, AMPI_LONG, type}, made[6];
        AMPI_Type_create_struct(4, lengths, offsets, fields, &made[0]);
        AMPI_Type_create_resized(made[0], 0, sizeof(particle), &made[1]);
        AMPI_Type_create_subarray(2, sizes, subsizes, starts, AMPI_ORDER_C, type, &made[2]);
        AMPI_Type_vector(3, 2, 4, type, &made[3]);
        AMPI_Type_indexed(3, lengths, places, type, &made[4]);
        AMPI_Type_create_subarray(2, sizes, subsizes, starts, AMPI_ORDER_FORTRAN, type, &made[5]);
        for (AMPI_Datatype &each : made)
            AMPI_Type_commit(&each);
        AMPI_Sendrecv(out, 2, made[1], right, 0, in, 2, made[1], left, 0, comm, AMPI_STATUS_IGNORE);
        AMPI_Bcast(out, 2, made[1], size - 1, comm);
        EXPECT(in[1].id == (1L << 40) + left && std::string(in[1].name) == "ab" &&
               out[1].id == (1L << 40) + size - 1);
        const numbers sent = spread(x, 12);
        numbers y = spread(x, 24);
        AMPI_Request requests[4];
        AMPI_Irecv(y.data(), 1, made[3], left, 1, comm, &requests[0]);
        AMPI_Irecv(&y[12], 1, made[5], left, 2, comm, &requests[1]);
        AMPI_Isend(sent.data(), 1, made[2], right, 1, comm, &requests[2]);
        AMPI_Isend(sent.data(), 1, made[4], right, 2, comm, &requests[3]);
        for (AMPI_Datatype &each : made)
            AMPI_Type_free(&each);
        AMPI_Waitall(4, requests, AMPI_STATUSES_IGNORE);
        append(y, {in[0].place[1], in[1].place[0], in[1].mass, out[0].mass, out[1].place[1]});
        return y;
    }

    numbers intercommunicator(const numbers &x)
    {
        if (size == 1)
            return x;
        MPI_Comm half = MPI_COMM_NULL, both = MPI_COMM_NULL;
        AMPI_Comm_split(comm, rank % 2, 0, &half);
        AMPI_Intercomm_create(half, 0, comm, 1 - rank % 2, 9, &both);
        const int own_root = rank == 0 ? AMPI_ROOT : AMPI_PROC_NULL;
        const int root = rank % 2 == 0 ? own_root : 0;
        numbers y = spread(x, 4 * N + size);
        AMPI_Allreduce(x.data(), y.data(), N, type, AMPI_PROD, both);
        AMPI_Bcast(&y[N], N, type, root, both);
        AMPI_Reduce(x.data(), &y[2 * N], N, type, AMPI_MAX, root, both);
        AMPI_Gather(x.data(), 1, type, &y[4 * N], 1, type, root, both);
        if (rank < 2)
            AMPI_Sendrecv(x.data(), N, type, 0, 0, &y[3 * N], N, type, 0, 0, both,
                          AMPI_STATUS_IGNORE);
        AMPI_Comm_free(&both);
        AMPI_Comm_free(&half);
        return y;
    }

    static std::vector<std::pair<std::string, program>> all()
    {
#define PROGRAM(name)          \
    {                          \
#name, &programs::name \
    }
        return {PROGRAM(wildcards),        PROGRAM(waitany),   PROGRAM(persistent),
                PROGRAM(mixed_starts),     PROGRAM(probes),    PROGRAM(reductions),
                PROGRAM(operators),        PROGRAM(movements), PROGRAM(datatypes),
                PROGRAM(intercommunicator)};
    }

    // This rank's term of the objective.
    T run(size_t which, const numbers &x)
    {
        const numbers y = (this->*all()[which].second)(x);
        T sum = 0.0;
        for (size_t i = 0; i < y.size(); i++)
            sum = sum +
                  y[i] * y[i] *
                      ((1.0 + static_cast<double>((i + rank) % 7)) / static_cast<double>(y.size()));
        return sum;
    }
};
