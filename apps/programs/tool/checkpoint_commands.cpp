#include "shardgrad/apps/ctr/network/model_card.h"
#include "shardgrad/apps/ctr/network/statistic_tables.h"
#include "shardgrad/apps/programs/tool/commands.h"
#include "shardgrad/apps/runs/program.h"
#include "shardgrad/apps/runs/run_paths.h"
#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/base/terminal.h"
#include "shardgrad/io/checkpoint/saved_parts.h"
#include "shardgrad/io/files/folders.h"
#include "shardgrad/io/output/output_file.h"

namespace shardgrad::tool {

using namespace ctr::detail;

int inspect(const Call& call) {
  std::string path;
  cli::SettingTable flags;
  flags.add_positional("PATH", &path, "a checkpoint, a model or a run folder");
  if (!call.read(flags)) return 0;
  const Checkpoint checkpoint = open_model(path, call.world);
  if (!call.speaks()) return 0;

  fmt::print("{}: format version {}, step {}\n", printable(model_in(path).string()),
             checkpoint.format_version(), checkpoint.step());
  const Record record = read_record(checkpoint, path);
  if (const Build& build = record.build; !build.version.empty())
    fmt::print("written by {} with Shardgrad {}, commit {}\n", printable(build.program),
               printable(build.version), printable(build.commit));
  if (record.kind == ModelKind::ctr || record.kind == ModelKind::blend) {
    const ModelCard card = ModelCard::of(record, path);
    fmt::print("{}", describe(card.schema));
    for (std::size_t m = 0; m < card.members.size(); ++m)
      fmt::print("  member {:<11}weight {:.6f} from {}\n", m, card.members[m].weight,
                 printable(card.members[m].trial));
  }
  std::size_t widest = 0;
  for (const SavedVariable& variable : checkpoint.variables())
    widest = std::max(widest, variable.name.size());
  Index bytes = 0, keys = 0;
  for (const SavedVariable& variable : checkpoint.variables()) {
    fmt::print("{:<{}}  {} {:<16}{:>10}{}{}{}\n", printable(variable.name), widest,
               variable.quantized ? "int8   " : to_string(variable.dtype), to_string(variable.shape),
               short_bytes(static_cast<double>(variable.bytes)),
               variable.dynamic ? fmt::format("  dynamic, {} keys", variable.shape[0]) : "",
               variable.trainable ? "" : "  frozen",
               variable.slots.empty() ? "" : "  slots: " + joined(variable.slots, ", "));
    bytes += variable.bytes;
    keys += variable.dynamic ? variable.shape[0] : 0;
  }
  fmt::print("{} variables, {} keys, {}\n", checkpoint.variables().size(), keys,
             short_bytes(static_cast<double>(bytes)));
  return 0;
}

int verify(const Call& call) {
  std::string path;
  cli::SettingTable flags;
  flags.add_positional("PATH", &path, "a checkpoint, a model, or a run folder for all of its own");
  if (!call.read(flags)) return 0;
  const auto list_folders = [&] {
    std::set<std::filesystem::path> folders{call.world.broadcast(model_in(path))};
    const std::vector<std::vector<Index>> steps = call.world.all_gather(RunPaths{path}.checkpoint_steps());
    for (const Index step : steps.front()) folders.insert(RunPaths{path}.checkpoint(step));
    return folders;
  };
  std::vector<std::string> faults;
  for (Index checked = 0; checked == 0;) {
    for (const std::filesystem::path& folder : list_folders()) {
      try {
        Checkpoint(folder, call.world).verify();
        if (call.speaks()) fmt::print("{} is sound\n", printable(folder.string()));
      } catch (const InputError& error) {
        // A trainer has pruned it meanwhile.
        if (!list_folders().contains(folder)) continue;
        faults.emplace_back(error.what());
      }
      ++checked;
    }
  }
  if (!faults.empty()) throw DamagedCheckpoint(joined(faults, "\n  "));
  return 0;
}

void copy_model(const std::string& path, const std::string& out, const CopyOptions& options,
                const Communicator& world) {
  require_apart(out, {}, world);
  world.together([&] {
    namespace fs = std::filesystem;
    if (fs::exists(out) &&
        !(fs::is_directory(out) && std::all_of(fs::directory_iterator(out), {}, is_stray_file)))
      fail<InputError>("{} exists already; choose another folder", out);
  });
  const Checkpoint checkpoint = open_model(path, world);
  const bool quantize =
      options.quantize || std::ranges::any_of(checkpoint.variables(), &SavedVariable::quantized);
  const VariableStore store(world, {.step = checkpoint.step()});
  for (const SavedVariable& variable : checkpoint.variables()) {
    if (!is_selected(options.only, variable.name)) continue;
    const AnyVariable loaded = checkpoint.load(store, variable.name);
    if (ctr::detail::StatisticTables::are_slices(variable.name)) DynamicVariable(loaded).clear();
  }
  if (options.edit) options.edit(store);
  const Metadata metadata = model_metadata(checkpoint, path);
  // So that a signal leaves no half-written folder.
  catch_stop_signals();
  const StopScope stoppable(stop_was_signalled);
  save_checkpoint(
      store, out,
      {.only = options.only, .training_state = false, .metadata = metadata, .quantize = quantize});
  if (world.rank() == 0) fmt::print("wrote {} variables to {}\n", store.variables().size(), out);
}

int export_model(const Call& call) {
  std::string path, out;
  std::optional<std::string> quantize;
  CopyOptions options;
  cli::SettingTable flags;
  flags.add_positional("CHECKPOINT", &path, "a checkpoint, a model or a run folder");
  flags.add_positional("OUT", &out, "a new folder");
  flags.add("only", &options.only, "the variables that match these patterns");
  flags.add("quantize", &quantize, "the tables' rows in 8 bits with a scale, for scoring only")
      .one_of({"int8"});
  if (!call.read(flags)) return 0;
  options.quantize = quantize.has_value();
  copy_model(path, out, options, call.world);
  return 0;
}

}  // namespace shardgrad::tool
