#pragma once

#include "shardgrad/apps/cli/output_file.h"
#include "shardgrad/apps/ctr/network/network.h"
#include "shardgrad/apps/ctr/score.h"
#include "shardgrad/io/sources/packed/parquet.h"

namespace shardgrad::ctr::detail {

/// Writes scores as lines of text or, for a path that ends in .parquet, as Parquet. Each rank formats its own
/// rows, and rank 0 writes them all. Every function is a collective.
class ScoreWriter {
 public:
  ScoreWriter(const std::string& path, std::vector<std::string> copied, const Communicator& world);

  void start(const Source& data, const Network& network);
  void write(const ScoredRows& rows);

 private:
  void write_text(const ScoredRows& rows);
  void write_parquet(const ScoredRows& rows);
  void on_first_rank(const std::function<void()>& work) const;

  bool is_parquet_;
  std::vector<std::string> copied_;
  Communicator world_;
  std::optional<cli::OutputFile> file_;
  std::unique_ptr<ParquetWriter> parquet_;
};

}  // namespace shardgrad::ctr::detail
