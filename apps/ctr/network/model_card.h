#pragma once

#include <map>

#include "shardgrad/apps/ctr/config.h"
#include "shardgrad/apps/ctr/network/registry.h"
#include "shardgrad/apps/runs/migrate.h"
#include "shardgrad/io/joins/side_tables.h"
#include "shardgrad/io/schema/profile.h"

namespace shardgrad::ctr::detail {

using namespace shardgrad::detail;

/// The widths of pretrained vectors, by field.
using VectorWidths = std::map<std::string, Index>;

/// One of the networks whose outputs a blend averages. Its variables are under members/NUMBER.
struct BlendMember {
  cli::SettingValues settings;  ///< those that shape the network
  double weight = 0;
  std::string trial;  ///< the run that trained it, within the search's folder
  bool keeps_field_order = false;
};
SHARDGRAD_STORED(BlendMember, settings, weight, trial, keeps_field_order)

/// How well a model predicted the label of some rows that it was not trained on.
struct Fit {
  Index examples = 0;
  double loss = 0;  ///< 1 - NDCG for a ranking
  std::optional<double> auc;
  double positive_share = 0;  ///< of a binary label
};
SHARDGRAD_STORED(Fit, examples, loss, auc, positive_share)

/// By which a later run knows the rows that one has trained on. train/known_rows.cpp explains it.
struct RowPrints {
  Index gap = 0;                    ///< the most rows from one run's start to the next
  std::vector<std::uint64_t> runs;  ///< the last ends the data
  std::vector<std::uint64_t> rows;  ///< none if equal rows come by chance
  std::optional<double> until;      ///< about the latest time
};
SHARDGRAD_STORED(RowPrints, gap, runs, rows, until)

/// What a click model's record holds as its `model`.
struct ModelCard {
  std::string program;  ///< or plug-in, that alone knows the network; empty for a built-in model
  std::string network;  ///< of such a program: the version of Shardgrad, and a hash of the ops
  DataSchema schema;
  VectorWidths widths;
  std::set<std::string> linear_tables;  ///< the variables whose rows end in a linear weight
  std::optional<DataProfile> profile;   ///< of the training data
  std::optional<Fit> fit;               ///< to its run's validation rows
  std::vector<BlendMember> members;     ///< none unless it is a blend
  std::vector<RowPrints> trained_rows;  ///< of its last few runs, its own last
  /// If false, an `Embedding` gives single-valued fields, then lists, and then those with a table of their
  /// own.
  bool keeps_field_order = false;
  std::string reference_rows;  ///< of a finished model; only read from the record. See reference_rows.h
  SideTables joins;            ///< stored as variables, and not in the record

  /// Throws if no trainer of click models wrote the record at `path`.
  static ModelCard of(const Record& record, const std::string& path);
  Document to_document() const;

  /// A collective that adds the columns of its side tables.
  std::shared_ptr<const Source> join(std::shared_ptr<const Source> rows, const Communicator& world) const {
    return joins.join(std::move(rows), &schema, world);
  }

  /// Throws unless `models` can build it.
  void require_built_by(const ModelRegistry& models, const std::string& path) const;
  /// `built` is what `network` would be now.
  void warn_if_edited(const std::string& built, const std::string& path) const;
  /// Throws for a blend, and names the member to take instead. `what` is the thing that was asked of it.
  void refuse_blend(std::string_view what, const std::string& path) const;

  /// Warns of what is odd in data that the model is to be run on. `expected` are columns that are there for
  /// another use.
  void check_input(const Source& data, const std::vector<std::string>& expected = {}) const;
};

}  // namespace shardgrad::ctr::detail
