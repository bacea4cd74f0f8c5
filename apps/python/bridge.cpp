#include "shardgrad/apps/python/bridge.h"

#include "shardgrad/apps/ctr/train/report.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/io/sources/cell_values.h"

namespace shardgrad::python {
namespace {

std::string as_keyword(std::string_view name, std::string_view value) {
  if (value.empty()) return fmt::format("`{}`", name);
  const bool is_bare = value == "N" || detail::parse_number(value);
  return fmt::format("`{0}={2}{1}{2}`", name, value, is_bare ? "" : "'");
}

void translate(std::exception_ptr thrown) {
  const auto raise = [](const char* kind, const Error& error) {
    PyErr_SetObject(py::module_::import("shardgrad.errors").attr(kind).ptr(), to_text(error.what()).ptr());
  };
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const detail::Stopped& error) {
    raise("Stopped", error);
  } catch (const InputError& error) {
    raise("InputError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

}  // namespace

py::str to_text(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape");
  if (text == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

py::bytearray to_buffer(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

cli::SettingValues texts_of(const Keywords& keywords) {
  cli::SettingValues values;
  for (const auto& [name, entries] : keywords) {
    cli::Texts& texts = values[name];
    for (const auto& entry : entries)
      texts.push_back(entry.index() == 0 ? std::get<0>(entry) : std::get<1>(entry).first + "=");
  }
  return values;
}

std::optional<std::string> peek(const Keywords& keywords, const std::optional<std::string>& file,
                                const std::string& name) {
  if (keywords.contains(name)) return texts_of(keywords).at(name).at(0);
  return file ? cli::peek_toml(*file, name) : std::nullopt;
}

void take_tables(const Keywords& keywords, Defaulted<std::vector<Join>>& joins) {
  if (!keywords.contains("join")) return;
  std::vector<Join> all = *joins;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (const auto* table = std::get_if<1>(&keywords.at("join")[i])) all[i].rows = table->second;
  }
  joins = all;
}

void require_same_settings(const Keywords& values, const Communicator& world) {
  std::string mine;
  for (const auto& [name, texts] : texts_of(values)) {
    if (name != "threads") mine += fmt::format("{}={} ", name, detail::joined(texts, ","));
  }
  const std::string first = world.broadcast(mine);
  world.together([&] {
    if (mine != first)
      fail<InputError>("the ranks pass different settings: rank 0 has {}and rank {} has {}", first,
                       world.rank(), mine);
  });
}

py::list describe(const cli::SettingTable& table) {
  using namespace py::literals;
  using detail::Inheritance;
  py::list rows;
  for (const cli::Setting& row : table.rows()) {
    const char* kind = row.is_switch()     ? "bool"
                       : row.is_byte_count ? "bytes"
                       : row.is_quoted()   ? "str"
                                           : "float";
    const auto carry = [&](Inheritance way) { return static_cast<int>(carry_of(row.lifetime, way)); };
    rows.append(
        py::dict("flag"_a = row.name, "help"_a = row.help, "heading"_a = row.heading, "kind"_a = kind,
                 "is_list"_a = row.member.is_list, "takes_words"_a = row.takes_words,
                 "choices"_a = row.choices, "default"_a = row.get().value_or(cli::Texts()),
                 "carried"_a = std::vector{carry(Inheritance::resume), carry(Inheritance::continuation),
                                           carry(Inheritance::warm_start)}));
  }
  return rows;
}

void Listener::with_interpreter(const std::function<void()>& work) noexcept {
  const py::gil_scoped_acquire interpreter;
  try {
    work();
  } catch (...) {
    if (!pending_) pending_ = std::current_exception();
  }
}

void Listener::started(const ctr::RunStart& start) {
  note(fmt::format("{} rows:\n{}", start.rows, start.columns));
}

void Listener::progress(const ctr::Progress& now) {
  with_interpreter([&] {
    target_.attr("progress")(ctr::detail::to_json(now), now.seconds_left * now.examples_per_second);
  });
}

void Listener::progress(const retrieval::Progress& now) {
  with_interpreter(
      [&] { target_.attr("progress")(retrieval::to_json(now), now.seconds_left * now.examples_per_second); });
}

void Listener::note(std::string_view message) {
  with_interpreter([&] { target_.attr("note")(to_text(message)); });
}

void Listener::warning(std::string_view message) {
  with_interpreter([&] { target_.attr("warning")(to_text(message)); });
}

bool Listener::stop_requested() noexcept {
  // A busy Python thread gives the lock up only every few milliseconds.
  constexpr auto kTimeBetweenLooks = std::chrono::milliseconds(100);
  if (const auto now = std::chrono::steady_clock::now(); !pending_ && now >= next_look_) {
    next_look_ = now + kTimeBetweenLooks;
    with_interpreter([] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    });
  }
  return pending_ != nullptr || is_left_behind();
}

void Listener::raise_pending() const {
  if (pending_) std::rethrow_exception(pending_);
}

}  // namespace shardgrad::python

PYBIND11_MODULE(_core, module) {
  using namespace shardgrad::python;
  shardgrad::detail::set_setting_speller(as_keyword);
  py::register_local_exception_translator(translate);
  module.attr("version") = SHARDGRAD_VERSION;
  bind_job(module);
  bind_tables(module);
  bind_ctr(module);
  bind_retrieval(module);
}
