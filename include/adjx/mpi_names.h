/* The last part of adjx/mpi.h: the names that it takes over, and those that it forbids. */
#ifndef ADJX_MPI_NAMES_H
#define ADJX_MPI_NAMES_H

#define MPI_Send adjx_MPI_Send
#define MPI_Isend adjx_MPI_Isend
#define MPI_Send_init adjx_MPI_Send_init
#define MPI_Ssend adjx_MPI_Ssend
#define MPI_Issend adjx_MPI_Issend
#define MPI_Ssend_init adjx_MPI_Ssend_init
#define MPI_Bsend adjx_MPI_Bsend
#define MPI_Ibsend adjx_MPI_Ibsend
#define MPI_Bsend_init adjx_MPI_Bsend_init
#define MPI_Rsend adjx_MPI_Rsend
#define MPI_Irsend adjx_MPI_Irsend
#define MPI_Rsend_init adjx_MPI_Rsend_init
#define MPI_Recv adjx_MPI_Recv
#define MPI_Irecv adjx_MPI_Irecv
#define MPI_Recv_init adjx_MPI_Recv_init
#define MPI_Sendrecv adjx_MPI_Sendrecv
#define MPI_Sendrecv_replace adjx_MPI_Sendrecv_replace
#define MPI_Mrecv adjx_MPI_Mrecv
#define MPI_Imrecv adjx_MPI_Imrecv
#define MPI_Probe adjx_MPI_Probe
#define MPI_Iprobe adjx_MPI_Iprobe
#define MPI_Mprobe adjx_MPI_Mprobe
#define MPI_Improbe adjx_MPI_Improbe
#define MPI_Start adjx_MPI_Start
#define MPI_Startall adjx_MPI_Startall
#define MPI_Request_free adjx_MPI_Request_free
#define MPI_Cancel adjx_MPI_Cancel
#define MPI_Wait adjx_MPI_Wait
#define MPI_Test adjx_MPI_Test
#define MPI_Waitall adjx_MPI_Waitall
#define MPI_Testall adjx_MPI_Testall
#define MPI_Waitany adjx_MPI_Waitany
#define MPI_Testany adjx_MPI_Testany
#define MPI_Waitsome adjx_MPI_Waitsome
#define MPI_Testsome adjx_MPI_Testsome

#define MPI_Barrier adjx_MPI_Barrier
#define MPI_Ibarrier adjx_MPI_Ibarrier
#define MPI_Bcast adjx_MPI_Bcast
#define MPI_Ibcast adjx_MPI_Ibcast
#define MPI_Reduce adjx_MPI_Reduce
#define MPI_Ireduce adjx_MPI_Ireduce
#define MPI_Allreduce adjx_MPI_Allreduce
#define MPI_Iallreduce adjx_MPI_Iallreduce
#define MPI_Scan adjx_MPI_Scan
#define MPI_Iscan adjx_MPI_Iscan
#define MPI_Exscan adjx_MPI_Exscan
#define MPI_Iexscan adjx_MPI_Iexscan
#define MPI_Reduce_scatter adjx_MPI_Reduce_scatter
#define MPI_Ireduce_scatter adjx_MPI_Ireduce_scatter
#define MPI_Reduce_scatter_block adjx_MPI_Reduce_scatter_block
#define MPI_Ireduce_scatter_block adjx_MPI_Ireduce_scatter_block
#define MPI_Gather adjx_MPI_Gather
#define MPI_Igather adjx_MPI_Igather
#define MPI_Gatherv adjx_MPI_Gatherv
#define MPI_Igatherv adjx_MPI_Igatherv
#define MPI_Scatter adjx_MPI_Scatter
#define MPI_Iscatter adjx_MPI_Iscatter
#define MPI_Scatterv adjx_MPI_Scatterv
#define MPI_Iscatterv adjx_MPI_Iscatterv
#define MPI_Allgather adjx_MPI_Allgather
#define MPI_Iallgather adjx_MPI_Iallgather
#define MPI_Allgatherv adjx_MPI_Allgatherv
#define MPI_Iallgatherv adjx_MPI_Iallgatherv
#define MPI_Alltoall adjx_MPI_Alltoall
#define MPI_Ialltoall adjx_MPI_Ialltoall
#define MPI_Alltoallv adjx_MPI_Alltoallv
#define MPI_Ialltoallv adjx_MPI_Ialltoallv
#define MPI_Neighbor_allgather adjx_MPI_Neighbor_allgather
#define MPI_Ineighbor_allgather adjx_MPI_Ineighbor_allgather
#define MPI_Neighbor_allgatherv adjx_MPI_Neighbor_allgatherv
#define MPI_Ineighbor_allgatherv adjx_MPI_Ineighbor_allgatherv
#define MPI_Neighbor_alltoall adjx_MPI_Neighbor_alltoall
#define MPI_Ineighbor_alltoall adjx_MPI_Ineighbor_alltoall
#define MPI_Neighbor_alltoallv adjx_MPI_Neighbor_alltoallv
#define MPI_Ineighbor_alltoallv adjx_MPI_Ineighbor_alltoallv

#define MPI_Init adjx_MPI_Init
#define MPI_Init_thread adjx_MPI_Init_thread
#define MPI_Comm_dup adjx_MPI_Comm_dup
#define MPI_Comm_dup_with_info adjx_MPI_Comm_dup_with_info
#define MPI_Comm_split adjx_MPI_Comm_split
#define MPI_Comm_split_type adjx_MPI_Comm_split_type
#define MPI_Comm_create adjx_MPI_Comm_create
#define MPI_Comm_create_group adjx_MPI_Comm_create_group
#define MPI_Intercomm_merge adjx_MPI_Intercomm_merge
#define MPI_Cart_create adjx_MPI_Cart_create
#define MPI_Cart_sub adjx_MPI_Cart_sub
#define MPI_Graph_create adjx_MPI_Graph_create
#define MPI_Dist_graph_create adjx_MPI_Dist_graph_create
#define MPI_Dist_graph_create_adjacent adjx_MPI_Dist_graph_create_adjacent

/* These would hand MPI a request that is adjx's, or a message that adjx would never see. */
#pragma GCC poison MPI_Request_get_status MPI_Request_c2f MPI_Message_c2f PMPI_Send PMPI_Isend
#pragma GCC poison PMPI_Send_init PMPI_Ssend PMPI_Issend PMPI_Ssend_init PMPI_Bsend PMPI_Ibsend
#pragma GCC poison PMPI_Bsend_init PMPI_Rsend PMPI_Irsend PMPI_Rsend_init PMPI_Recv PMPI_Irecv
#pragma GCC poison PMPI_Recv_init PMPI_Sendrecv PMPI_Sendrecv_replace PMPI_Mrecv PMPI_Imrecv
#pragma GCC poison PMPI_Probe PMPI_Iprobe PMPI_Mprobe PMPI_Improbe PMPI_Start PMPI_Startall
#pragma GCC poison PMPI_Request_free PMPI_Cancel PMPI_Wait PMPI_Test PMPI_Waitall PMPI_Testall
#pragma GCC poison PMPI_Waitany PMPI_Testany PMPI_Waitsome PMPI_Testsome

#endif
