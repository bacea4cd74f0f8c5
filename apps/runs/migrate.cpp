#include "shardgrad/apps/runs/migrate.h"

#include "shardgrad/core/base/strings.h"

namespace shardgrad::detail {
namespace {

// Format 1 is a map of texts, which both 59c069a and d3e3967 wrote; the first lacks some keys.
//
//     flag/NAME, derived flags                   lists, with a NUL after each entry
//     data/SETTING, data/SETTING/COLUMN          fingerprints
//     run/NAME                                   a number, or lines
//     program, schema, profile, members, fit     a click model; all but the first are JSON
//     pretrained/FIELD                           the width of its vectors
//     log schema, user features, item features   a recommender's schemas
class Format1 {
 public:
  Format1(const Metadata& saved, const OwnFlags& own, const Checkpoint* checkpoint)
      : saved_(saved), checkpoint_(checkpoint) {
    const bool is_built_in = saved.contains("program") && saved.at("program").empty();
    for (const auto& [name, packed] : under("flag/")) {
      // A model whose flag has the name of a later built-in one now calls it own-NAME.
      const std::string own_name =
          own.contains(name) || saved.contains("flag/own-" + name) ? name : "own-" + name;
      if (own.contains(own_name) && !is_built_in) {
        own_settings_[own_name] = unpacked(packed);
      } else if (std::ranges::count(kRemovedSettings, name) == 0) {
        settings_[name] = unpacked(packed);
      }
    }
  }

  Document to_format_2() const {
    const std::vector<std::string> derived = unpacked(text("derived flags"));
    Document record{{"settings", settings_},
                    {"own_settings", own_settings_},
                    {"derived", std::set(derived.begin(), derived.end())},
                    {"is_withdrawn", saved_.contains("withdrawn")}};
    for (const auto& [key, fingerprint] : under("data/")) {
      const std::size_t slash = key.find('/');
      // A program's own loop may have saved keys of its own beside these.
      if (const std::string setting = key.substr(0, slash); setting != "train" && setting != "eval") continue;
      if (slash == std::string::npos) {
        record["data"][key]["parts"] = split(fingerprint, ',');
      } else {
        record["data"][key.substr(0, slash)]["columns"][key.substr(slash + 1)] = read_document(fingerprint);
      }
    }
    const bool is_click_model = saved_.contains("schema") && saved_.contains("program");
    if (is_click_model) record.update({{"kind", "ctr"}, {"model", click_model()}});
    if (saved_.contains("members") || (text("program").empty() && flag("auto") == "true"))
      record["kind"] = "blend";
    if (saved_.contains("log schema")) record.update({{"kind", "retrieval"}, {"model", recommender()}});
    // Those runs had no refit, and must not replace their model by one. A run that continues them has.
    if (is_click_model && saved_.contains("run/first_step")) {
      record["settings"]["no-refit"] = {"true"};
      std::set<std::string> all = record["derived"];
      all.insert("no-refit");
      record["derived"] = all;
    }
    if (saved_.contains("run/first_step"))
      record.update({{"run", run()}, {"job_state", is_click_model ? click_state() : retrieval_state()}});
    return record;
  }

 private:
  static std::vector<std::string> unpacked(std::string_view packed) {
    std::vector<std::string> texts;
    for (; packed.find('\0') != std::string_view::npos; packed.remove_prefix(texts.back().size() + 1))
      texts.emplace_back(packed.substr(0, packed.find('\0')));
    return texts;
  }

  Metadata under(std::string_view prefix) const {
    Metadata found;
    for (const auto& [key, value] : saved_) {
      if (key.starts_with(prefix)) found[key.substr(prefix.size())] = value;
    }
    return found;
  }

  std::string text(const std::string& key) const { return saved_.contains(key) ? saved_.at(key) : ""; }
  std::string flag(const std::string& name) const {
    return settings_.contains(name) ? joined(settings_.at(name), ",") : "";
  }
  Document json(const std::string& key) const {
    return saved_.contains(key) ? read_latin1_document(saved_.at(key)) : Document();
  }
  // Infinity stood for "none yet", and is no JSON.
  Document number(const std::string& name, const Document& absent = 0) const {
    const Document value = parse_json(text("run/" + name));
    return value.is_number() ? value : absent;
  }

  Document click_model() const {
    Document model{{"program", text("program")},
                   {"schema", json("schema")},
                   {"profile", json("profile")},
                   {"fit", text("fit").starts_with("{\"") ? json("fit") : Document()},
                   {"linear_tables", linear_tables()}};
    if (saved_.contains("members")) model["members"] = json("members");
    for (const auto& [field, width] : under("pretrained/")) model["widths"][field] = read_document(width);
    // 59c069a saved no layout, and read no label:weight.
    if (!model["schema"].contains("layout")) model["schema"]["layout"]["label_weights"] = "no";
    for (const Document& column : model["schema"].at("columns")) {
      const std::string name = lower(column.at("name").get<std::string>());
      if (saved_.contains("profile") && model["profile"]["columns"].contains(name))
        model["profile"]["columns"][name]["role"] = column.at("role");
    }
    return model;
  }

  // Which tables' rows end in a linear weight was not saved, but shows in their names and widths.
  std::set<std::string> linear_tables() const {
    std::set<std::string> names;
    if (checkpoint_ == nullptr) return names;
    std::map<std::string, std::string> plain_widths{{"embedding/table", flag("dim")}};
    for (const std::string& entry : split(flag("field-dim"), ','))
      plain_widths["embedding/fields/" + lower(entry.substr(0, entry.find('='))) + "/table"] =
          entry.substr(entry.find('=') + 1);
    for (const SavedVariable& variable : checkpoint_->variables()) {
      const bool is_one_wider =
          variable.shape.rank() == 2 && plain_widths[variable.name] == std::to_string(variable.shape[1] - 1);
      const bool keeps_widths = is_one_of(flag("model"), {"wide_deep", "tabular"});
      if (is_one_wider || (keeps_widths && variable.name.starts_with("embedding/fields/")))
        names.insert(variable.name);
    }
    return names;
  }

  Document recommender() const {
    return {{"file", json("log schema")},
            {"user_features", json("user features")},
            {"item_features", json("item features")}};
  }

  Document run() const {
    const bool is_reported = number("unreported_step", -1) < 0 && number("reported_step") == number("step");
    Document state{{"first_step", number("first_step")},
                   {"stage", is_reported ? "reported" : "trained"},
                   {"examples", number("examples")},
                   {"seconds", number("seconds")},
                   {"epoch", {{"sum", number("epoch_loss")}, {"examples", number("epoch_rows")}}},
                   {"window", {{"sum", number("window_loss")}, {"examples", number("window_rows")}}},
                   {"first_loss", number("first_loss", nullptr)},
                   {"validations",
                    {{"best_loss", number("best_loss", nullptr)},
                     {"best_step", number("best_step")},
                     {"stale_validations", number("stale_validations")}}},
                   {"metrics_bytes", number("metrics_bytes")},
                   {"has_counted_next_step",
                    checkpoint_ != nullptr && number("counted_step", -1) == checkpoint_->step()},
                   {"has_fma", number("fused_multiply_add") == 1},
                   {"changes", split(text("run/changes"), '\n')},
                   {"warnings", split(text("run/warnings"), '\n')}};
    if (const Index from = number("refit_from", -1); from >= 0)
      state["refit"] = {{"steps_before", from - number("first_step").get<Index>()},
                        {"epochs", number("refit_epochs")}};
    return state;
  }

  Document click_state() const {
    // 59c069a took rows' weights as they were.
    const bool scales_weights = number("weight_scale") != 0;
    Document state{{"scales_weights", scales_weights},
                   {"weight_scale", scales_weights ? number("weight_scale") : Document(1)},
                   {"fit_before", json("run/fit_before")}};
    for (const char* name : {"skipped_rows", "admitted", "evicted", "frozen_keys", "train_rows"})
      state[name] = number(name);
    return state;
  }

  Document retrieval_state() const {
    Document state{{"step_seconds", number("step_seconds")},
                   {"best", {{"users", number("validated_users")}}}};
    if (number("last_loss") >= 0) state["last_loss"] = number("last_loss");
    for (const char* name : {"unknown_users", "recall", "ndcg", "mrr", "coverage"})
      state["best"][name] = number(name);
    return state;
  }

  const Metadata& saved_;
  const Checkpoint* checkpoint_;
  cli::SettingValues settings_, own_settings_;
};

// A recommender from before blends lists by its towers, or else by its counts of rows.
Document with_recipe(Document record) {
  if (record.value("kind", "") != "retrieval" || !record["model"].is_object() ||
      record["model"].contains("recipe"))
    return record;
  const bool has_towers = record["settings"].value("model", cli::Texts()) != cli::Texts{"popular"};
  record["model"]["recipe"]["blend"]["sources"] =
      has_towers ? cli::Texts{"towers", "popular"} : cli::Texts{"popular"};
  record["settings"]["contrast"] = cli::Texts{"1"};
  return record;
}

Record read_any_format(const Metadata& saved, const std::string& place, const OwnFlags& own,
                       const Checkpoint* checkpoint) {
  try {
    Record record =
        parse_record(with_recipe(saved.contains(kRecordKey) ? read_document(saved.at(kRecordKey))
                                                            : Format1(saved, own, checkpoint).to_format_2()),
                     place);
    if (saved.contains(kReferenceRowsKey)) record.reference_rows = saved.at(kReferenceRowsKey);
    return record;
  } catch (const Document::exception& error) {
    fail<InputError>("{} cannot be read: {}", place, error.what());
  }
}

}  // namespace

Record read_record(const Checkpoint& checkpoint, const std::string& place, const OwnFlags& own) {
  return read_any_format(checkpoint.metadata(), place, own, &checkpoint);
}

Record read_record(const Metadata& metadata, const std::string& place, const OwnFlags& own) {
  return read_any_format(metadata, place, own, nullptr);
}

Record read_start_record(const std::string& text, const std::string& place, const OwnFlags& own) {
  const Document document = parse_json(text);
  if (!document.is_object()) fail<InputError>("{} is damaged; delete it", place);
  return read_record(document.contains("format_version") ? Metadata{{kRecordKey, text}}
                                                         : read_latin1_document(text).get<Metadata>(),
                     place, own);
}

Metadata model_metadata(const Checkpoint& checkpoint, const std::string& place) {
  Metadata metadata = checkpoint.metadata();
  if (metadata.contains(kRecordKey))
    metadata[kRecordKey] = read_record(checkpoint, place).model_only().to_text();
  // The keys of format 1 stay in that form, since only the model's own program can tell its flags apart.
  std::erase_if(metadata, [](const auto& entry) {
    return entry.first.starts_with("run/") || entry.first.starts_with("data/");
  });
  return metadata;
}

}  // namespace shardgrad::detail
