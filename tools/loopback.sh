# shellcheck shell=bash
# For tests, demos and benchmarks on one machine: loopback only, any rank count, any user.
export UCX_NET_DEVICES=lo
export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_btl=${OMPI_MCA_btl:-self,vader,tcp} OMPI_MCA_mtl=^ofi,psm,psm2
export OMPI_MCA_rmaps_base_oversubscribe=1
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Open MPI 5's launcher refuses `lo`, but on one host it has no daemon to talk to. Its osc/ucx
# prints an error where it finds no InfiniBand.
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_osc=^ucx
