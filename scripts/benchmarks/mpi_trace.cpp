// Loaded into a rank through LD_PRELOAD by scripts/benchmarks/cluster. It writes the rank's messages, and the
// CPU time between them, to $TRACE_FOLDER/RANK in nearly the actions of SimGrid's replay. A nanosecond counts
// as one flop.

#include <mpi.h>

#include <cstdlib>
#include <ctime>
#include <fstream>
#include <sstream>

namespace {

class Trace {
 public:
  ~Trace() {
    if (rank_ >= 0)
      std::ofstream(std::string(std::getenv("TRACE_FOLDER")) + "/" + std::to_string(rank_)) << actions_.str();
  }

  void message(const char* action, MPI_Comm group, int peer, int bytes) {
    enter();
    MPI_Group members = MPI_GROUP_NULL, all = MPI_GROUP_NULL;
    MPI_Comm_group(group, &members);
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    int in_world = 0;
    MPI_Group_translate_ranks(members, 1, &peer, all, &in_world);
    MPI_Group_free(&members);
    MPI_Group_free(&all);
    actions_ << action << ' ' << in_world << " 0 " << bytes << '\n';
  }

  // A rank that waits reads its next batch between two polls. Shorter gaps are only the polling.
  void enter() {
    constexpr long kLeastWork = 20'000;
    if (rank_ < 0) MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    if (state_ == State::posting) return;
    const long spent = cpu_nanoseconds() - left_at_;
    if (state_ == State::computing) actions_ << "compute " << spent << '\n';
    if (state_ == State::polling && spent > kLeastWork) actions_ << "meanwhile " << spent << '\n';
    state_ = State::posting;
  }

  void leave(bool is_done) {
    if (is_done) actions_ << "waitall\n";
    state_ = is_done ? State::computing : State::polling;
    left_at_ = cpu_nanoseconds();
  }

 private:
  enum class State : char { computing, posting, polling };

  static long cpu_nanoseconds() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1'000'000'000 + now.tv_nsec;
  }

  std::ostringstream actions_;
  int rank_ = -1;
  State state_ = State::computing;
  long left_at_ = 0;
} trace;

}  // namespace

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  trace.message("isend", comm, dest, count);
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Irecv(void* buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
              MPI_Request* request) {
  trace.message("irecv", comm, source, count);
  return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

int MPI_Improbe(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status) {
  trace.enter();
  const int result = PMPI_Improbe(source, tag, comm, flag, message, status);
  if (*flag == 0) {
    trace.leave(false);
    return result;
  }
  int bytes = 0;
  MPI_Get_count(status, MPI_BYTE, &bytes);
  trace.message("probed", comm, source, bytes);
  return result;
}

int MPI_Testall(int count, MPI_Request array_of_requests[], int* flag, MPI_Status array_of_statuses[]) {
  trace.enter();
  const int result = PMPI_Testall(count, array_of_requests, flag, array_of_statuses);
  trace.leave(*flag != 0);
  return result;
}
