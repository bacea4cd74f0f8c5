#include "shardgrad/io/schema/classes.h"

#include <mutex>
#include <set>

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/io/schema/binding.h"
#include "shardgrad/io/sources/subset.h"

namespace shardgrad::detail {
namespace {

constexpr std::size_t kMostClasses = 10'000;

void require_few_classes(const std::set<std::string>& names, const TargetSpec& target) {
  if (names.size() > kMostClasses)
    refuse("the label column {} has more than the limit of {} classes; for a number, pass `task regression`",
           quote(target.column), kMostClasses);
}

std::vector<std::string> spellings_of(const TargetSpec& target, const Source& data, const DataSchema& schema,
                                      const Communicator& world) {
  std::set<std::string> names;
  std::mutex mutex;
  const ColumnReader reader(data, schema, Labels::required);
  for_each_piece(data, world, [&, column = schema.find(target.column)](RowRange piece) {
    std::set<std::string> found;
    scan_rows(data, piece, [&](std::span<const Row> rows) {
      reader.read(rows, [&](int c, const Cell& cell) {
        if (c != column || cell.kind == Cell::Kind::list) return;
        NumberText buffer;
        if (const auto name = target.class_in(spelled(cell, buffer), cell.decimal_comma))
          found.emplace(*name);
      });
      return true;
    });
    const std::scoped_lock lock(mutex);
    names.merge(found);
    require_few_classes(names, target);
  });
  const std::vector<std::string> all = world.gather(std::vector(names.begin(), names.end()));
  names.insert(all.begin(), all.end());
  world.on_first_rank([&] { require_few_classes(names, target); });
  return split(world.broadcast(joined({names.begin(), names.end()}, {"\0", 1})), '\0');
}

}  // namespace

void find_classes(const Source& data, DataSchema& schema, const Communicator& world) {
  for (TargetSpec& target : schema.targets) {
    if (target.task != Task::multiclass) continue;
    // Of spellings that differ only in case, the first stands for all.
    std::set<std::string, decltype(&class_less)> names(target.classes.begin(), target.classes.end(),
                                                       class_less);
    for (const std::string& name : spellings_of(target, data, schema, world)) names.insert(name);
    if (names.size() < 2)
      refuse("the label column {} holds only one class; check `label`", quote(target.column));
    target.classes.assign(names.begin(), names.end());
  }
}

}  // namespace shardgrad::detail
