#include "shardgrad/io/dataset.h"

#include <set>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"
#include "shardgrad/io/data/column_source.h"
#include "shardgrad/io/text/text_source.h"

namespace shardgrad {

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
  if (!in_memory_) return std::make_shared<detail::TextSource>(communicator, paths_, hints);
  const auto fingerprint = static_cast<Index>(in_memory_->parts().front().fingerprint);
  if (communicator.min(fingerprint) != communicator.max(fingerprint))
    fail<InputError>("the ranks pass different tables; every rank needs all rows");
  return in_memory_;
}

}  // namespace shardgrad
