#pragma once

#include "shardgrad/apps/cli/command_line.h"
#include "shardgrad/dist/store.h"

namespace shardgrad::tool {

/// One call of a command of the `shardgrad` program.
struct Call : cli::Invocation {
  cli::Usage usage;

  /// False after --help.
  bool read(const cli::SettingTable& flags) const { return cli::read_command_line(flags, *this, usage); }
};

struct CopyOptions {
  std::vector<std::string> only;                   ///< patterns on the variables' names
  bool quantize = false;                           ///< the copy of a quantized model always is
  std::function<void(const VariableStore&)> edit;  ///< may change the weights first
};

/// Copies the weights of a model to the new folder `out`.
void copy_model(const std::string& path, const std::string& out, const CopyOptions& options,
                const Communicator& world);

// Each returns the exit status.
int inspect(const Call& call);
int verify(const Call& call);
int export_model(const Call& call);
int import_weights(const Call& call);
int compare_models(const Call& call);
int backtest(const Call& call);
int diff(const Call& call);
int embeddings(const Call& call);
int serve_models(const Call& call);
int make_clicks(const Call& call);

}  // namespace shardgrad::tool
