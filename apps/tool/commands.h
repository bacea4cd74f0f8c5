#pragma once

#include "shardgrad/apps/cli/setting_table.h"
#include "shardgrad/dist/communicator.h"

namespace shardgrad::tool {

/// One call of a command of the `shardgrad` program.
struct Call {
  ctr::detail::FlagSet::Usage usage;
  std::vector<std::string> arguments;
  Communicator world;

  bool speaks() const { return world.rank() == 0; }
  /// False after --help.
  bool read(const ctr::detail::FlagSet& flags) const { return flags.read(usage, arguments, speaks()); }
};

// Each returns the exit status.
int inspect(const Call& call);
int verify(const Call& call);
int export_model(const Call& call);
int diff(const Call& call);
int embeddings(const Call& call);
int make_clicks(const Call& call);

}  // namespace shardgrad::tool
