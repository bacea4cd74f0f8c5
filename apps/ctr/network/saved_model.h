#pragma once

#include <mutex>

#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/score.h"
#include "shardgrad/apps/runs/call_scope.h"
#include "shardgrad/io/sources/request_rows.h"
#include "shardgrad/io/sources/text/line_source.h"

namespace shardgrad::ctr::detail {

struct LoadOptions {
  ModelRegistry models;
  std::optional<Index> table_memory;  ///< for a model that cannot be mapped
  /// If false, the model cannot score, but needs no code of its own, and reads only the variables asked for.
  bool builds_network = true;
  std::vector<std::string> plugins;  ///< files, of which a model that names a program takes its own
};

bool has_verbatim(const Source& data, const std::string& column);

struct ScoreSinks {
  /// Called on every rank before the first batch.
  std::function<void(const Source&, const std::vector<std::string>& outputs)> opened;
  ScoreSink scored;
  /// Whether a copied column comes as its `verbatim_name`, where `has_verbatim` says so.
  bool wants_exact_bytes = false;
};

/// A saved model, which nothing changes once it is loaded. `score`, `Predictor`, Python, C and the tool all
/// work through it, so all make the same checks.
///
/// Its functions are collectives of the ranks that loaded it. If that is one process, threads may share it.
class Model {
 public:
  /// `path` is a model, a checkpoint or a run folder.
  Model(const std::filesystem::path& path, const Communicator& world, LoadOptions options = {});
  /// The same, where that has been opened.
  Model(const Checkpoint& checkpoint, const std::filesystem::path& path, const Communicator& world,
        LoadOptions options);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  const std::string& path() const { return path_; }
  const Communicator& world() const { return world_; }
  const ModelCard& card() const { return card_; }
  /// As far as scoring needs it.
  const TrainConfig& config() const { return config_; }
  std::vector<std::string> outputs() const;

  const std::vector<std::string>& variable_names() const { return variable_names_; }
  AnyVariable variable(const std::string& name) const;

  /// Opens data with these hints, and warns of what is odd in it. `expected` are columns that are there for
  /// another use. The rows get the columns of its side tables, with any `newer` rows.
  struct Opened {
    std::shared_ptr<const Source> rows;
    std::vector<std::string> notes;
    std::shared_ptr<const Source> unjoined;
  };
  Opened open(const Dataset& data, ReadHints hints, const std::vector<std::string>& expected,
              const std::vector<Join>& newer = {}) const;

  /// Of the configuration it takes what concerns the data.
  ScoreSummary score(const Dataset& data, const ScoreConfig& config, const ScoreSinks& sinks,
                     const WarningLog& warnings) const;
  // For requests, as `Predictor` describes them.
  std::vector<float> score(const RequestRows& rows, UnknownIds* unknown = nullptr) const;
  std::vector<float> score(const LineSource& lines, UnknownIds* unknown) const;
  std::vector<float> score_lines(const std::vector<std::string>& lines, UnknownIds* unknown = nullptr) const;

  const Network& network() const { return network_.value(); }
  Network own_network() const { return network_.value().for_scoring(); }
  /// Lends `work` a network that no other call is using.
  void with_network(const std::function<void(Network&)>& work) const;

 private:
  struct Scorer;
  void with_scorer(const std::function<void(Scorer&)>& work) const;

  std::string path_;
  Communicator world_;
  ModelRegistry models_;  // a network may refer to its options in there
  ModelCard card_;
  TrainConfig config_;
  std::vector<std::string> variable_names_;
  // One or the other.
  std::optional<Network> network_;
  std::optional<Checkpoint> checkpoint_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Scorer>> idle_scorers_;
};

/// For a user's program, which also reads the built-in models: its code if the model at `path` is none of
/// those.
ModelRegistry registry_for(const std::string& path, const ModelRegistry& own, const Communicator& world);

/// `score`, for users' models too.
ScoreSummary score_with(const ModelRegistry& models, ScoreConfig config, const Dataset& data,
                        Observer& observer, const Communicator& world, const ScoreSinks& sinks);

}  // namespace shardgrad::ctr::detail
