#pragma once

// All that a trainer stores beside the variables: one JSON document. docs/formats.md describes it.

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/apps/runs/run_state.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/files/json.h"
#include "shardgrad/io/sources/source.h"

namespace shardgrad::detail {

/// `none` is for variables that no trainer has saved.
enum class ModelKind : std::uint8_t { none, ctr, blend, retrieval };

struct Build {
  std::string version, commit, program, program_hash;

  /// That of this process.
  static Build current();
};

/// What tells whether data is still the same.
struct DataFingerprint {
  std::vector<std::string> parts;
  std::map<std::string, std::uint64_t> columns;  ///< see `Source`

  static DataFingerprint of(const Source& data);
  /// All of it in one hash.
  std::string in_short() const;
};

struct Record {
  int format_version = 0;
  ModelKind kind = ModelKind::none;
  Build build;                                  ///< that wrote it; empty if that is unknown
  cli::SettingValues settings, own_settings;    ///< the trainer's, and those that a user's model has added
  std::set<std::string> derived;                ///< the settings that came from the data
  std::map<std::string, DataFingerprint> data;  ///< by the setting that names it
  std::optional<RunState> run;                  ///< a model has none
  Document model;                               ///< the job's: what scoring needs
  Document job_state;                           ///< the job's: what else resuming needs
  bool is_withdrawn = false;                    ///< of a start that failed before its first step
  /// Of a click model. They are large and seldom read, and so lie beside the document, under a key of their
  /// own.
  std::string reference_rows;

  /// Whether the run was given neither epochs nor steps.
  bool stops_early() const { return !settings.contains("epochs") && !settings.contains("steps"); }
  /// How the data of the setting `name` differs from what is recorded, for a message. `now` may be null.
  std::optional<std::string> data_change(const std::string& name, const Source* now) const;
  /// Throws, and names the programs that would do, unless it is of this kind. A blend is a `ctr` model too.
  void require_kind(ModelKind wanted, const std::string& path) const;

  /// Without what only resuming needs.
  Record model_only() const;
  /// These are in the present format, and name this build unless the record names another.
  std::string to_text() const;
  Metadata to_metadata() const;
};

/// Where a checkpoint's metadata has it.
constexpr const char* kRecordKey = "shardgrad.record";
constexpr const char* kReferenceRowsKey = "shardgrad.reference_rows";

/// Of the present format. Throws an `InputError` that starts with `place` for a name that it does not know.
Record parse_record(const Document& stored, const std::string& place);

}  // namespace shardgrad::detail
