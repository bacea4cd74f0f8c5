#include "shardgrad/apps/ctr/config/inheritance.h"

#include "shardgrad/apps/ctr/programs/programs.h"
#include "shardgrad/io/data/cell_values.h"

namespace shardgrad::ctr::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWildcards = "*?[";
// In a checkpoint's metadata, a flag's texts are each followed by this, which no argument can hold.
constexpr char kEndOfText = '\0';
constexpr std::string_view kFlagPrefix = "flag/";
constexpr const char* kDerived = "derived flags";

std::string packed(const std::vector<std::string>& texts) {
  std::string all;
  for (const std::string& text : texts) all += text + kEndOfText;
  return all;
}

std::vector<std::string> unpacked(std::string_view all) {
  std::vector<std::string> texts;
  for (; all.find(kEndOfText) != std::string_view::npos; all.remove_prefix(texts.back().size() + 1))
    texts.emplace_back(all.substr(0, all.find(kEndOfText)));
  return texts;
}

char one_character(std::string_view flag, const std::string& text) {
  const std::map<std::string, char> names = {{"tab", '\t'},  {"\\t", '\t'},      {"space", ' '},
                                             {"comma", ','}, {"semicolon", ';'}, {"bar", '|'}};
  if (const auto named = names.find(text); named != names.end()) return named->second;
  if (text.size() != 1)
    fail<InputError>("--{}: the separator must be one character, tab or space, not {}", flag, quote(text));
  return text[0];
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// The shell pattern that matches this path alone.
fs::path as_pattern(const fs::path& path) {
  std::string pattern;
  for (const char c : path.string()) {
    if (c == '\\' || kWildcards.find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

// So that config.toml and --resume work from any folder.
void make_absolute(const std::string& name, std::vector<std::string>& texts) {
  const bool paired = is_one_of(name, {"init-embedding", "embedding-tokens"});
  if (!paired && !is_one_of(name, {"train", "eval", "continue-from", "warm-start"})) return;
  for (std::string& text : texts) {
    const std::size_t start = paired ? text.find('=') + 1 : 0;
    if (start == text.size() || (paired && start == 0)) continue;
    const fs::path path = text.substr(start);
    std::error_code ignored;
    const bool is_pattern = is_one_of(name, {"train", "eval"}) && !fs::exists(path, ignored) &&
                            text.find_first_of(kWildcards) != std::string::npos;
    const fs::path whole = is_pattern ? as_pattern(fs::current_path()) / path : fs::absolute(path);
    text = text.substr(0, start) + (whole / "").parent_path().string();
  }
}

// What must stay the same of a flag's value. Pretrained vectors are read only at the start, so their files
// may move.
std::vector<std::string> essence(const Flag& flag, std::vector<std::string> texts) {
  if (flag.lifetime == Lifetime::start) return {};
  for (std::string& text : texts) {
    if (is_one_of(flag.name, {"init-embedding", "embedding-tokens"}))
      text.resize(std::min(text.find('='), text.size()));
    if (flag.group == "Columns") text = lower(text);
  }
  if (flag.group == "Columns") std::ranges::sort(texts);
  return texts;
}

}  // namespace

LayoutHints LayoutFlags::applied_to(LayoutHints hints) const {
  for (const Format each : {Format::csv, Format::criteo, Format::libsvm, Format::libffm}) {
    if (to_string(each) == format) hints.format = each;
  }
  if (!separator.empty()) hints.separator = one_character("separator", separator);
  if (hints.separator == ' ' || hints.separator == '"' || hints.separator == '\n')
    fail<InputError>("--separator cannot be a space, a quote or a line break");
  if (!header.empty()) hints.header = header == "yes";
  hints.refuses_misquotes = skip_bad_rows == nullptr || *skip_bad_rows == 0;
  return hints;
}

std::vector<std::pair<std::string, std::string>> name_value_pairs(const std::string& flag,
                                                                  const std::vector<std::string>& texts) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& text : texts) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == text.size())
      fail<InputError>("--{} takes NAME=VALUE, not {}", flag, quote(text));
    pairs.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  return pairs;
}

bool TrainFlags::read(const std::vector<std::string>& arguments, bool speaks) {
  const std::string program = program_name(arguments);
  std::optional<FlagValues> values =
      set_.parse({program, "Trains a click-through model, alone or under mpirun.",
                  fmt::format("mpirun -n 2 {} --train clicks.csv --label clicked --out runs/first", program)},
                 arguments, speaks);
  if (!values) return false;
  if (const auto file = values->find("config"); file != values->end()) {
    FlagValues defaults = set_.read_toml(file->second.front());
    for (const auto& [total, other] : {std::pair("epochs", "steps"), std::pair("steps", "epochs")}) {
      if (values->contains(total)) defaults.erase(other);
    }
    values->merge(defaults);
  }
  for (auto& [name, texts] : *values) {
    make_absolute(name, texts);
    given_.insert(name);
  }
  known_ = given_;
  set_.set(*values);
  if (resume && out.empty()) fail<InputError>("--resume needs --out, the folder of the run");
  if (!continue_from.empty() && !warm_start.empty())
    fail<InputError>("give --continue-from or --warm-start, not both");
  return true;
}

void TrainFlags::check() const {
  const auto refuse = [](bool wrong, std::string_view message) {
    if (wrong) fail<InputError>("{}", message);
  };
  refuse(train.empty(), "--train is needed: the files to learn from; see --help");
  refuse(network.hidden.empty(), "--hidden needs at least one width");
  refuse(!positive.empty() && has("label-threshold"), "give --positive or --label-threshold, not both");
  refuse(task == "regression" && (!positive.empty() || has("label-threshold")),
         "--positive and --label-threshold do not go with --task regression");
  refuse(tables == "dynamic" && has("rows"),
         "--rows needs --tables sharded; dynamic tables grow by themselves");
  refuse(tables == "sharded" && (min_count > 1 || max_keys > 0 || ttl_steps > 0 || !table_memory.empty()),
         "--min-count, --max-keys, --ttl-steps and --table-memory need --tables dynamic");
  refuse(eviction == "least_frequent" && (max_keys == 0 || ttl_steps > 0),
         "--eviction least_frequent needs --max-keys, and does not go with --ttl-steps");
  refuse(!warm_start_only.empty() && warm_start.empty(), "--warm-start-only needs --warm-start");
  refuse(stops_early() && eval.empty() && has("holdout") && holdout == 0,
         "with --holdout 0 there is nothing to validate on; give --eval, --epochs or --steps");
}

void TrainFlags::set_total_steps(Index total) {
  known_.erase("epochs");
  known_.insert("steps");
  steps = total;
}

FlagValues TrainFlags::values() const {
  FlagValues all;
  for (const Flag& flag : set_.list()) {
    if (flag.lifetime != Lifetime::call && (!flag.optional || has(flag.name))) all[flag.name] = flag.get();
  }
  return all;
}

void TrainFlags::save_to(Metadata& metadata) const {
  for (const auto& [name, texts] : values()) metadata[std::string(kFlagPrefix) + name] = packed(texts);
  metadata[kDerived] = packed({derived_.begin(), derived_.end()});
}

bool TrainFlags::inherits(const Flag& flag, Inheritance kind, const std::set<std::string>& derived) const {
  if (is_one_of(flag.name, {"epochs", "steps"}) && (given_.contains("epochs") || given_.contains("steps")))
    return false;
  switch (kind) {
    case Inheritance::resume:
      return true;
    case Inheritance::prediction:
      return flag.lifetime == Lifetime::model;
    case Inheritance::warm_start:
      return flag.lifetime == Lifetime::model && flag.group == "Model";
    case Inheritance::continuation:
      break;
  }
  const bool of_the_data =
      is_one_of(flag.name, {"train", "eval"}) ||
      (derived.contains(flag.name) && is_one_of(flag.name, {"holdout", "eval-every", "log-every"}));
  // A rate that was chosen for one rule can ruin another, so these are derived anew with what they follow.
  const auto follows = [&](std::initializer_list<std::string_view> followers,
                           std::initializer_list<const char*> leaders) {
    return derived.contains(flag.name) && is_one_of(flag.name, followers) &&
           std::ranges::any_of(leaders, [&](const char* name) { return given_.contains(name); });
  };
  const bool outdated =
      follows({"optimizer", "lr", "dense-optimizer", "dense-lr"}, {"optimizer", "lr", "dense-optimizer"}) ||
      follows({"block-size"}, {"batch-size"}) || follows({"schedule-steps"}, {"schedule"});
  return flag.lifetime != Lifetime::start && !of_the_data && !outdated;
}

void TrainFlags::inherit(const Metadata& saved, Inheritance kind) {
  const std::vector<std::string> derived_names = unpacked(saved.at(kDerived));
  const std::set<std::string> derived(derived_names.begin(), derived_names.end());
  for (const Flag& flag : set_.list()) {
    const auto found = saved.find(std::string(kFlagPrefix) + flag.name);
    const std::vector<std::string> before =
        found == saved.end() ? std::vector<std::string>() : unpacked(found->second);
    if (!given_.contains(flag.name)) {
      if (found == saved.end() || !inherits(flag, kind, derived)) continue;
      flag.set(before);
      known_.insert(flag.name);
      if (derived.contains(flag.name)) derived_.insert(flag.name);
      continue;
    }
    const bool fixed = kind == Inheritance::resume
                           ? flag.lifetime <= Lifetime::start
                           : kind == Inheritance::continuation && flag.lifetime == Lifetime::model;
    if (!fixed || (essence(flag, before) == essence(flag, flag.get()) &&
                   (found != saved.end() || flag.lifetime != Lifetime::start)))
      continue;
    fail<InputError>(
        "--{} is {} now, but was {} in the run to be {}; leave it as it was, or start a new run with "
        "--warm-start",
        flag.name, joined(flag.get(), ","), found == saved.end() ? "not given" : joined(before, ","),
        kind == Inheritance::resume ? "resumed" : "continued");
  }
}

ColumnOptions TrainFlags::column_options(const std::vector<Target>& model_targets) const {
  ColumnOptions options{.targets = {{label, task == "binary" ? Task::binary : Task::regression, positive}},
                        .weight = weight,
                        .numeric = numeric,
                        .categorical = categorical,
                        .ignore = ignore};
  if (has("label-threshold")) options.targets[0].threshold = label_threshold;
  for (const Target& target : model_targets) {
    if (!same_name(target.column, label)) options.targets.push_back({target.column, target.task});
  }
  for (const auto& [column, separator] : name_value_pairs("multi", multi))
    options.lists.emplace_back(column, one_character("multi", separator));
  options.encoding = numeric_encoding == "log"       ? Encoding::log
                     : numeric_encoding == "buckets" ? Encoding::buckets
                                                     : Encoding::both;
  return options;
}

}  // namespace shardgrad::ctr::detail
