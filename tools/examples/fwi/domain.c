/* Splits the ranks into groups, and the grid into a block for each rank of a group. */
#include "fwi.h"

ptrdiff_t place_of(const domain_t *domain, cell_t cell)
{
    const int row = cell.row - domain->first.row;
    const int column = cell.column - domain->first.column;
    if (row < 0 || row >= domain->rows || column < 0 || column >= domain->columns)
        return -1;
    return (row + HALO) * domain->pitch + column + HALO;
}

static void cut_block(MPI_Comm group, domain_t *domain)
{
    adjx_cartesian_t block = {sizeof block, .dimensions = 2, .widths = {HALO, HALO}};
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &size);
    MPI_Dims_create(size, 2, block.ranks);
    const cell_t place = {rank / block.ranks[1], rank % block.ranks[1]};
    domain->first =
        (cell_t){place.row * ROWS / block.ranks[0], place.column * COLUMNS / block.ranks[1]};
    domain->rows = (place.row + 1) * ROWS / block.ranks[0] - domain->first.row;
    domain->columns = (place.column + 1) * COLUMNS / block.ranks[1] - domain->first.column;
    domain->pitch = domain->columns + 2 * HALO;
    domain->items = (size_t)((domain->rows + 2 * HALO) * domain->pitch);
    block.cells[0] = (size_t)domain->rows;
    block.cells[1] = (size_t)domain->columns;
    check(adjx_halo_cartesian(&block, 1, (adjx_type_t[]){ADJX_F64}, domain->comm, &domain->halo));
}

void create_domain(int groups, domain_t *domain)
{
    MPI_Comm group = MPI_COMM_NULL;
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    *domain = (domain_t){.group = rank * groups / size, .groups = groups};
    MPI_Comm_split(MPI_COMM_WORLD, domain->group, rank, &group);
    check(adjx_comm_from_mpi(MPI_COMM_WORLD, &domain->world));
    check(adjx_comm_from_mpi(group, &domain->comm));
    cut_block(group, domain);
    MPI_Comm_free(&group);
    for (int receiver = 0; receiver < RECEIVERS; receiver++)
        if (place_of(domain, receiver_cell(receiver)) >= 0)
            domain->receivers[domain->receiver_count++] = place_of(domain, receiver_cell(receiver));
}
