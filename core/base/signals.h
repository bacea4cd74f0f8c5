#pragma once

#include <string>

namespace shardgrad::detail {

/// UCX, which some builds of Open MPI load, takes SIGHUP and the signals of faults as soon as it is loaded.
/// This gives them back to whoever had them before.
void take_signals_back_from_ucx();

/// From now on SIGUSR1, SIGTERM, SIGHUP and SIGINT only ask the program to stop. A second SIGINT ends the
/// process.
void catch_stop_signals();
bool stop_was_signalled();

/// While it lives, a signal that ends the process deletes this file first.
class DeleteOnSignal {
 public:
  explicit DeleteOnSignal(std::string path);
  DeleteOnSignal(const DeleteOnSignal&) = delete;
  DeleteOnSignal& operator=(const DeleteOnSignal&) = delete;
  ~DeleteOnSignal();

 private:
  static void delete_all_and_end(int number);

  std::string path_;
  const DeleteOnSignal* outer_;
};

}  // namespace shardgrad::detail
