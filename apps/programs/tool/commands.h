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

/// Copies the weights of a model, or those that match, to the new folder `out`. `edit` may change them first.
/// The copy of a quantized model is quantized too.
void copy_model(const std::string& path, const std::string& out, const std::vector<std::string>& only,
                bool quantize, const Communicator& world,
                const std::function<void(const VariableStore&)>& edit);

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
