/* The library works on one process, and so never reaches the code that calls MPI. These definitions keep the linker
   from recording a need for Open MPI, which would bring its signal handlers and exit hooks into the host. */
MPI_Abort = without_mpi; MPI_Bcast = without_mpi; MPI_Cancel = without_mpi;
MPI_Comm_create_keyval = without_mpi; MPI_Comm_dup = without_mpi; MPI_Comm_free = without_mpi;
MPI_Comm_rank = without_mpi; MPI_Comm_set_attr = without_mpi; MPI_Comm_set_errhandler = without_mpi;
MPI_Comm_size = without_mpi; MPI_Comm_split = without_mpi; MPI_Comm_split_type = without_mpi;
MPI_Finalize = without_mpi; MPI_Finalized = without_mpi; MPI_Get_count = without_mpi;
MPI_Iallreduce = without_mpi; MPI_Improbe = without_mpi; MPI_Imrecv = without_mpi;
MPI_Init_thread = without_mpi; MPI_Initialized = without_mpi; MPI_Iprobe = without_mpi;
MPI_Irecv = without_mpi; MPI_Isend = without_mpi; MPI_Mrecv = without_mpi;
MPI_Recv = without_mpi; MPI_Reduce_scatter_block = without_mpi; MPI_Request_free = without_mpi;
MPI_Send = without_mpi; MPI_Test = without_mpi; MPI_Testall = without_mpi;
OMPI_C_MPI_COMM_NULL_COPY_FN = without_mpi; ompi_message_null = without_mpi; ompi_mpi_byte = without_mpi;
ompi_mpi_comm_null = without_mpi; ompi_mpi_comm_self = without_mpi; ompi_mpi_comm_world = without_mpi;
ompi_mpi_errors_are_fatal = without_mpi; ompi_mpi_info_null = without_mpi; ompi_mpi_int = without_mpi;
ompi_mpi_int64_t = without_mpi; ompi_mpi_op_min = without_mpi; ompi_mpi_op_sum = without_mpi;
ompi_request_null = without_mpi;
