#include "shardgrad/apps/runs/record.h"

#include <cerrno>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/hash.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/checkpoint/manifest.h"

namespace shardgrad::detail {

/// The build defines it, in a source of its own.
extern const char* const kBuildCommit;

// NOLINTBEGIN(*-avoid-c-arrays)
NLOHMANN_JSON_SERIALIZE_ENUM(ModelKind, {{ModelKind::none, "none"},
                                         {ModelKind::ctr, "ctr"},
                                         {ModelKind::blend, "blend"},
                                         {ModelKind::retrieval, "retrieval"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Stage, {{Stage::trained, "trained"}, {Stage::reported, "reported"}})
// NOLINTEND(*-avoid-c-arrays)

SHARDGRAD_STORED(Build, version, commit, program, program_hash)
SHARDGRAD_STORED(DataFingerprint, parts, columns)
SHARDGRAD_STORED(EarlyStopping, best_loss, best_step, stale_validations)
SHARDGRAD_STORED(LossSum, sum, examples)
SHARDGRAD_STORED(Refit, steps_before, epochs, steps_kept)
SHARDGRAD_STORED(RunState, first_step, stage, refit, examples, seconds, epoch, window, first_loss,
                 validations, metrics_bytes, has_counted_next_step, has_fma, changes, warnings, programs,
                 gradient_norms)
SHARDGRAD_STORED(Record, format_version, kind, build, settings, own_settings, derived, data, run, model,
                 job_state, is_withdrawn)

Build Build::current() { return {SHARDGRAD_VERSION, kBuildCommit, program_invocation_short_name}; }

DataFingerprint DataFingerprint::of(const Source& data) {
  DataFingerprint fingerprint{.columns = data.column_fingerprints()};
  for (const Part& part : data.parts()) fingerprint.parts.push_back(fmt::format("{:016x}", part.fingerprint));
  return fingerprint;
}

std::string DataFingerprint::in_short() const {
  return fmt::format("{:016x}", hash_text(write_document(*this)));
}

std::optional<std::string> Record::data_change(const std::string& name, const Source* now) const {
  const DataFingerprint before = data.contains(name) ? data.at(name) : DataFingerprint();
  const DataFingerprint after = now != nullptr ? DataFingerprint::of(*now) : DataFingerprint();
  if (after.parts.size() != before.parts.size())
    return fmt::format("{} has {} files now, but had {} in the run to be resumed", setting(name),
                       after.parts.size(), before.parts.size());
  const auto differs = [&](const std::string& what) {
    return fmt::format("{}: {} differs from the data of the run to be resumed", setting(name), what);
  };
  for (std::size_t i = 0; i < after.parts.size(); ++i) {
    if (after.parts[i] != before.parts[i]) return differs(now->parts()[i].name);
  }
  for (const auto& [column, fingerprint] : after.columns) {
    if (before.columns.contains(column) && before.columns.at(column) != fingerprint)
      return differs(column.starts_with("the table joined by ") ? printable(column)
                                                                : "column " + quote(column));
  }
  return std::nullopt;
}

void Record::require_kind(ModelKind wanted, const std::string& path) const {
  if (kind == ModelKind::none) fail<InputError>("{} holds only variables, and no model of a trainer", path);
  if (kind == ModelKind::retrieval && wanted != kind)
    fail<InputError>("{} holds a model of train_retrieval; use that program, or recommend", path);
  if (wanted == ModelKind::retrieval && wanted != kind)
    fail<InputError>(
        "{} holds no model of train_retrieval, but one that scores rows; use train_ctr or predict_ctr", path);
}

Record Record::model_only() const {
  return {.kind = kind,
          .build = build,
          .settings = settings,
          .own_settings = own_settings,
          .derived = derived,
          .model = model,
          .reference_rows = reference_rows};
}

std::string Record::to_text() const {
  Document document = *this;
  document["format_version"] = kFormatVersion;
  if (build.version.empty()) document["build"] = Build::current();
  return write_document(document);
}

Metadata Record::to_metadata() const {
  Metadata metadata{{kRecordKey, to_text()}};
  if (!reference_rows.empty()) metadata[kReferenceRowsKey] = reference_rows;
  return metadata;
}

Record parse_record(const Document& stored, const std::string& place) {
  if (const int version = stored.value("format_version", 0); version > kFormatVersion)
    fail<InputError>(
        "{} has format version {}, but this release reads versions up to {}; use a newer Shardgrad", place,
        version, kFormatVersion);
  return read_strictly<Record>(stored, place);
}

}  // namespace shardgrad::detail
