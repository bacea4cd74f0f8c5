#include "shardgrad/io/dataset.h"

#include <set>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/files/paths.h"
#include "shardgrad/io/sources/column_source.h"
#include "shardgrad/io/sources/packed/parquet.h"
#include "shardgrad/io/sources/text/foreign_formats.h"
#include "shardgrad/io/sources/text/text_source.h"

namespace shardgrad {
namespace {

// The first file that is not empty decides.
bool holds_parquet(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const detail::InputFile file(path);
    if (file.size() > 0) return detail::is_parquet(path, file.open().read_text(0, 16));
  }
  return false;
}

std::shared_ptr<const detail::Source> open_files(const Communicator& world,
                                                 const std::vector<std::string>& patterns,
                                                 const detail::ReadHints& hints) {
  std::vector<std::string> paths;
  bool is_parquet = false;
  world.together([&] {
    paths = detail::expand_paths(patterns, hints.left_out);
    is_parquet = holds_parquet(paths);
  });
  if (paths.empty()) fail<InputError>("{} holds no data", patterns.front());
  detail::require_same_data(world, is_parquet ? -std::ssize(paths) : std::ssize(paths), patterns.front());
  if (is_parquet) return detail::open_parquet(world, paths, hints);
  return std::make_shared<detail::TextSource>(world, paths, hints);
}

}  // namespace

Dataset Dataset::files(std::vector<std::string> paths) {
  Dataset data;
  data.paths_ = std::move(paths);
  return data;
}

Dataset Dataset::columns(std::vector<DataColumn> columns) {
  Dataset data;
  data.in_memory_ = std::make_shared<detail::ColumnSource>(std::move(columns));
  if (data.in_memory_->size() == 0) fail<InputError>("the table is empty: it holds no rows of data");
  std::set<std::string> names;
  for (const std::string& name : data.in_memory_->parts().front().names) {
    if (!name.empty() && !names.insert(detail::lower(name)).second)
      fail<InputError>("two columns of the table are called {}; rename one", detail::quote(name));
  }
  return data;
}

std::shared_ptr<const detail::Source> Dataset::open(const Communicator& communicator,
                                                    const detail::ReadHints& hints) const {
  if (!*this) fail<InputError>("no data was given");
  if (!in_memory_) return open_files(communicator, paths_, hints);
  const auto fingerprint = static_cast<Index>(in_memory_->parts().front().fingerprint);
  if (communicator.min(fingerprint) != communicator.max(fingerprint))
    fail<InputError>("the ranks pass different tables; every rank needs all rows");
  return in_memory_;
}

}  // namespace shardgrad
