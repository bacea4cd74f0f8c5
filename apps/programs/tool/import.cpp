#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/hdf5.h"
#include "shardgrad/io/vectors.h"
#include "shardgrad/io/vectors/vector_reader.h"

namespace shardgrad::tool {
namespace {

using namespace ctr::detail;

struct NamedArray {
  std::string name, path, dataset;
};

// PyTorch's last part of a name, and ours. Its dense layers are [outputs, inputs].
struct Ending {
  std::string_view theirs, ours;
  bool is_transposed;
};
constexpr auto kEndings = std::to_array<Ending>({{"", "", false},
                                                 {"/weight", "/weights", true},
                                                 {"/weight", "/table", false},
                                                 {"/weight", "/scale", false},
                                                 {"/weight", "", false},
                                                 {"/bias", "/shift", false},
                                                 {"/weight_ih_l0", "/input/weights", true},
                                                 {"/weight_hh_l0", "/state/weights", true},
                                                 {"/bias_ih_l0", "/input/bias", false},
                                                 {"/bias_hh_l0", "/state/bias", false}});

std::string with_slashes(std::string name) {
  std::ranges::replace(name, '.', '/');
  return name;
}

std::vector<NamedArray> arrays_in(const std::vector<std::string>& paths) {
  std::vector<NamedArray> arrays;
  for (const std::string& path : paths) {
    if (path.ends_with(".npy")) {
      arrays.push_back({std::filesystem::path(path).stem(), path});
      continue;
    }
    const std::size_t before = arrays.size();
    try {
      for (const std::string& dataset : Hdf5File::open(path).matrices(1))
        arrays.push_back({dataset.substr(1), path, dataset});
    } catch (const Error& error) {
      refuse("`from` takes .npy and HDF5 files: {}", error.what());
    }
    if (arrays.size() == before) refuse("`from`: {} holds no array of numbers", path);
  }
  return arrays;
}

class Importer {
 public:
  std::vector<std::string> files, only, renames, tokens;

  void run(const VariableStore& store, const std::string& model) {
    std::vector<NamedArray> arrays;
    store.communicator().together([&] { arrays = arrays_in(files); });
    for (const NamedArray& array : arrays) {
      if (!is_selected(only, array.name)) continue;
      const auto [variable, is_transposed] = match(array, store);
      const auto given = std::ranges::find_if(
          tokens, [&](const std::string& each) { return each.starts_with(array.name + "="); });
      if (!taken_.insert(variable.name()).second && given == tokens.end())
        refuse("two arrays would become the variable {}", quote(variable.name()));
      if (given != tokens.end()) {
        fill_rows(variable, array, given->substr(array.name.size() + 1), model, store.communicator());
      } else {
        replace(variable, array, is_transposed, store.communicator());
      }
      if (store.communicator().rank() == 0)
        fmt::print("{} from {}{}\n", printable(variable.name()), printable(array.name),
                   is_transposed ? ", transposed" : "");
    }
    if (taken_.empty()) refuse("`only` matches no array");
    for (const AnyVariable& variable : store.variables()) {
      if (variable.trainable() && !taken_.contains(variable.name()) && store.communicator().rank() == 0)
        fmt::print("{} stays as it was\n", printable(variable.name()));
    }
  }

 private:
  std::pair<AnyVariable, bool> match(const NamedArray& array, const VariableStore& store) const {
    std::string name = with_slashes(array.name) + "/";
    for (const std::string& rename : renames) {
      const std::vector<std::string> sides = split(with_slashes(rename), '=');
      if (sides.size() != 2) refuse("`rename` takes OLD=NEW, not {}", quote(rename));
      if (!name.starts_with(sides[0] + "/")) continue;
      name.replace(0, sides[0].size(), sides[1]);
      break;
    }
    name.pop_back();
    std::vector<std::string> names;
    for (const AnyVariable& variable : store.variables()) names.push_back(variable.name());
    for (const auto& [theirs, ours, is_transposed] : kEndings) {
      if (!name.ends_with(theirs)) continue;
      const auto found = std::ranges::find(
          names, name.substr(0, name.size() - theirs.size()) + std::string(ours), with_slashes);
      if (found != names.end()) return {store.get(*found), is_transposed};
    }
    refuse("no variable fits the array {}; see `rename` and `only`. The variables are: {}", quote(array.name),
           joined(names, ", "));
  }

  static void replace(const AnyVariable& variable, const NamedArray& array, bool is_transposed,
                      const Communicator& world) {
    if (variable.is_dynamic())
      refuse("{} is a hash table, so it needs the ids of its rows: `tokens {}=FIELD:FILE`",
             quote(variable.name()), printable(array.name));
    Tensor values;
    world.together([&] {
      const File file = File::open(array.path);
      const std::unique_ptr<Matrix> matrix = open_matrix(file, array.path, array.dataset);
      if (!matrix) fail<InputError>("{} is no .npy file", array.path);
      const Shape& shape = matrix->shape();
      if (is_transposed ? shape.rank() != 2 || Shape{shape[1], shape[0]} != variable.shape()
                        : shape != variable.shape())
        fail<InputError>("the array {} has shape {}{}, but {} has {}", quote(array.name), to_string(shape),
                         is_transposed ? ", to be transposed" : "", quote(variable.name()),
                         to_string(variable.shape()));
      values = Tensor::empty(shape, variable.dtype());
      matrix->read(0, values);
      if (is_floating(values.dtype()) && values.size() > 0 && !std::isfinite(sum(abs(values)).value().item()))
        fail<InputError>("the array {} is not finite", quote(array.name));
    });
    Variable(variable).assign(is_transposed ? transpose(values).value() : values);
  }

  // `source` is FIELD:FILE.
  static void fill_rows(const AnyVariable& table, const NamedArray& array, const std::string& source,
                        const std::string& model, const Communicator& world) {
    const std::size_t colon = source.rfind(':');
    if (colon == std::string::npos || !table.is_dynamic())
      refuse("`tokens` takes ARRAY=FIELD:FILE, for an array that becomes a hash table");
    const DataSchema schema = ModelCard::of(read_record(open_model(model, world), model), model).schema;
    const Column& field = schema.columns[schema.require(source.substr(0, colon), setting("tokens"))];
    load_vectors(table, array.path, {source.substr(colon + 1), array.dataset, [&](std::string_view token) {
                                       return schema.key_of(field, token);
                                     }});
  }

  std::set<std::string> taken_;
};

}  // namespace

int import_weights(const Call& call) {
  std::string path, out;
  Importer importer;
  cli::SettingTable flags;
  flags.add_positional("MODEL", &path, "a model of the right shapes, such as a run with --steps 0 gives");
  flags.add_positional("OUT", &out, "a new folder");
  flags.add("from", &importer.files, "HDF5 files of named arrays, or NAME.npy for each").many();
  flags.add("only", &importer.only, "the arrays that match these patterns");
  flags.add("rename", &importer.renames, "OLD=NEW: another start for the names of some arrays").many();
  flags.add("tokens", &importer.tokens, "ARRAY=FIELD:FILE: the ids of a table's rows, one a line").many();
  if (!call.read(flags)) return 0;
  if (importer.files.empty()) refuse("`from` is needed; see {} `help`", call.program);
  copy_model(path, out, {.edit = [&](const VariableStore& store) { importer.run(store, path); }}, call.world);
  return 0;
}

}  // namespace shardgrad::tool
