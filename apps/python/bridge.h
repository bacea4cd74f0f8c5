#pragma once

// What all parts of the Python module share: texts, settings, and running the library without the
// interpreter's lock.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>

#include "shardgrad/apps/ctr/observer.h"
#include "shardgrad/apps/retrieval/train/train.h"
#include "shardgrad/apps/runs/setting_history.h"

namespace shardgrad::python {

namespace py = pybind11;

/// Bytes that are not UTF-8 survive the way back, as in file names.
py::str to_text(std::string_view bytes);
/// For numpy.frombuffer: py::array does not work between an old pybind11 and NumPy 2.
py::bytearray to_buffer(const std::vector<float>& values);
/// By setting. A table for `join` comes as its key and its rows.
using Keywords =
    std::map<std::string, std::vector<std::variant<std::string, std::pair<std::string, Dataset>>>>;
/// With each such table as KEY=.
cli::SettingValues texts_of(const Keywords& keywords);
/// Gives those their rows.
void take_tables(const Keywords& keywords, Defaulted<std::vector<Join>>& joins);
/// A collective. A script, unlike a command line, can easily give each rank another seed.
void require_same_settings(const Keywords& values, const Communicator& world);
/// One dict for each row of the table.
py::list describe(const cli::SettingTable& table);

/// What either gives for a setting that decides which others there are.
std::optional<std::string> peek(const Keywords& keywords, const std::optional<std::string>& file,
                                const std::string& name);

/// The settings that keywords and a TOML file give.
template <class Config, class MakeTable>
Config config_from(const MakeTable& make_table, const Keywords& keywords,
                   const std::optional<std::string>& file = {}, Config config = {}) {
  const cli::SettingTable table = make_table(config);
  const cli::SettingValues values = texts_of(keywords);
  table.set(values);
  if (file) detail::set_from_file(table, *file, values);
  if constexpr (requires { config.join; }) {
    take_tables(keywords, config.join);
  } else {
    take_tables(keywords, config.data.join);
  }
  return config;
}

/// Passes on what the library says to the methods of a Python object. An exception from there or from a
/// signal handler asks the library to stop, and is raised once it has.
class Listener final : public ctr::Observer, public retrieval::Observer {
 public:
  explicit Listener(py::handle target) : target_(target) {}

  void started(const ctr::RunStart& start) override;
  void progress(const ctr::Progress& now) override;
  void progress(const retrieval::Progress& now) override;
  void note(std::string_view message) override;
  void warning(std::string_view message) override;
  bool stop_requested() noexcept override;

  void raise_pending() const;

 private:
  void with_interpreter(const std::function<void()>& work) noexcept;

  py::handle target_;
  std::exception_ptr pending_;
  std::chrono::steady_clock::time_point next_look_;
};

/// Whether this is a daemon thread of an interpreter that is ending. Its call is then asked to stop.
bool is_left_behind();

/// Brackets a call that may give up the interpreter's lock, and is made and ended under that lock. The
/// interpreter waits for all before it ends, and a thread that is left behind then sleeps here for good.
class CallUnderWay {
 public:
  CallUnderWay();
  CallUnderWay(const CallUnderWay&) = delete;
  CallUnderWay& operator=(const CallUnderWay&) = delete;
  ~CallUnderWay();
};

enum class Ranks : std::uint8_t { this_one, all };

/// Runs `work` without the interpreter's lock. Calls take turns, since they share the threads and HDF5.
void call_library(Ranks ranks, Listener& listener, const std::function<void(const Communicator&)>& work);

void bind_job(py::module_& module);
void bind_tables(py::module_& module);
void bind_ctr(py::module_& module);
void bind_retrieval(py::module_& module);

}  // namespace shardgrad::python
