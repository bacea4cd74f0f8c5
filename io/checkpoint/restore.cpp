#include "shardgrad/io/checkpoint.h"

#include "shardgrad/dist/comm/call_name.h"
#include "shardgrad/dist/table/step_counter.h"
#include "shardgrad/io/checkpoint/saved_parts.h"

namespace shardgrad {
namespace {

using namespace detail;

std::string signature(bool dynamic, DType key_type, DType dtype, const Shape& shape) {
  if (!dynamic) return fmt::format("{} {}", to_string(dtype), to_string(shape));
  return fmt::format("{} {} under {} keys", to_string(dtype), to_string(shape.with(0, Shape::kUnknown)),
                     to_string(key_type));
}

std::string quoted_names(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", name);
  return text;
}

// Pairs saved variables with tables, now or as they are made.
class Matcher {
 public:
  Matcher(std::shared_ptr<SavedParts> parts, RestoreOptions options)
      : parts_(std::move(parts)), options_(std::move(options)) {
    const std::vector<VariableEntry>& variables = parts_->manifest().variables;
    for (const std::string& pattern : options_.only) {
      if (!options_.partial && std::ranges::none_of(variables, [&](const VariableEntry& saved) {
            return is_selected({pattern}, saved.name);
          })) {
        fail<InputError>("no variable in {} matches '{}'", parts_->folder().string(), pattern);
      }
    }
    for (const VariableEntry& saved : variables) {
      if (!is_selected(options_.only, saved.name) || is_passed_over(saved.name)) continue;
      const std::string name = options_.rename ? options_.rename(saved.name) : saved.name;
      if (!waiting_.emplace(name, &saved).second)
        fail("two saved variables would be restored into '{}'", name);
      report->unused.push_back(name);
    }
  }

  // Null if there is nothing for this table.
  const VariableEntry* match(const Table& table) {
    const std::string& name = table.about.name;
    if (is_passed_over(name)) return nullptr;
    const auto found = waiting_.find(name);
    if (found == waiting_.end()) {
      // Under a renaming, the patterns say nothing about the store's names.
      if (options_.only.empty() || (!options_.rename && is_selected(options_.only, name)))
        report->missing.push_back(name);
      return nullptr;
    }
    const VariableEntry& saved = *found->second;

    const std::string here =
        signature(table.is_dynamic(), table.about.key_type, table.about.dtype, table.about.shape);
    const std::string there = signature(saved.dynamic(), saved.key_type, saved.dtype, saved.shape);
    if (here != there && !options_.partial)
      fail<InputError>("variable '{}' is {}, but {} in {}", name, here, there, parts_->folder().string());
    waiting_.erase(found);
    std::erase(report->unused, name);
    (here == there ? report->matched : report->mismatched).push_back(name);
    return here == there ? &saved : nullptr;
  }

  void require_complete() const {
    if (options_.partial) return;
    if (!report->missing.empty())
      fail<InputError>("{} has no variable {}", parts_->folder().string(), quoted_names(report->missing));
    if (!report->unused.empty() && !options_.delayed)
      fail<InputError>("{} has variables that the model lacks: {}", parts_->folder().string(),
                       quoted_names(report->unused));
  }

  void fill(Table& table, const VariableEntry& saved) const {
    if (options_.mapped && !options_.training_state && !table.is_replicated() && parts_->can_be_mapped())
      return parts_->map(table, saved);
    parts_->fill(table, saved, options_.training_state);
  }

  std::shared_ptr<Restoration> report = std::make_shared<Restoration>();

 private:
  bool is_passed_over(const std::string& name) const {
    return !options_.except.empty() && is_selected(options_.except, name);
  }

  std::shared_ptr<SavedParts> parts_;
  RestoreOptions options_;
  std::map<std::string, const VariableEntry*> waiting_;
};

}  // namespace

void Restoration::assert_consumed() const {
  if (!unused.empty()) fail<InputError>("saved variables were not restored: {}", quoted_names(unused));
  if (!missing.empty()) fail<InputError>("variables had no saved value: {}", quoted_names(missing));
  if (!mismatched.empty())
    fail<InputError>("variables were saved with another kind, shape or type: {}", quoted_names(mismatched));
}

Checkpoint::Checkpoint(const std::filesystem::path& folder, const Communicator& communicator)
    : parts_(std::make_shared<SavedParts>(folder, communicator)) {}

Index Checkpoint::step() const { return parts_->manifest().step; }
int Checkpoint::format_version() const { return parts_->manifest().version; }
const Metadata& Checkpoint::metadata() const { return parts_->manifest().metadata; }
bool Checkpoint::can_be_mapped() const { return parts_->can_be_mapped(); }
void Checkpoint::verify() const {
  const detail::CallName call("Checkpoint::verify");
  parts_->verify();
}

std::vector<SavedVariable> Checkpoint::variables() const {
  std::vector<SavedVariable> all;
  for (const VariableEntry& entry : parts_->manifest().variables) {
    SavedVariable& variable = all.emplace_back(
        SavedVariable{entry.name, entry.shape, entry.dtype, entry.dynamic(), entry.trainable});
    for (const SlotColumn& slot : entry.slots) variable.slots.push_back(slot.name);
    for (const DatasetEntry& dataset : entry.row_datasets())
      variable.bytes += (entry.shape.rank() == 0 ? 1 : entry.shape[0]) * dataset.row_bytes();
    variable.quantized = entry.is_quantized;
  }
  return all;
}

std::shared_ptr<const Restoration> Checkpoint::restore(const VariableStore& store,
                                                       const RestoreOptions& options) const {
  const detail::CallName call("Checkpoint::restore", {}, store.state()->context->number);
  const auto matcher = std::make_shared<Matcher>(parts_, options);
  std::vector<std::pair<Table*, const VariableEntry*>> pairs;
  for (const auto& table : store.state()->tables) {
    if (const VariableEntry* saved = matcher->match(*table)) pairs.emplace_back(table.get(), saved);
  }
  require_alike(store.communicator(), "restore different things",
                fmt::format("{} of checkpoint {}", quoted_names(matcher->report->matched),
                            parts_->manifest().identity));
  matcher->require_complete();
  // First, since rows that were saved without an age count as used just before this step.
  if (options.training_state && options.only.empty()) {
    store.state()->context->step = step();
    store.state()->context->optimizer_steps = parts_->manifest().optimizer_steps;
    seed_tapes_after_step(*store.state()->context);
  }
  for (const auto& [table, saved] : pairs) matcher->fill(*table, *saved);

  store.state()->value_source = nullptr;
  if (options.delayed) {
    store.state()->value_source = [matcher](Table& table) {
      const VariableEntry* saved = matcher->match(table);
      if (saved != nullptr) matcher->fill(table, *saved);
      return saved != nullptr;
    };
  }
  return matcher->report;
}

AnyVariable Checkpoint::load(const Scope& scope, const std::string& name, bool training_state) const {
  const std::vector<VariableEntry>& variables = parts_->manifest().variables;
  const auto saved = std::ranges::find(variables, name, &VariableEntry::name);
  if (saved == variables.end()) fail<InputError>("{} has no variable '{}'", parts_->folder().string(), name);

  auto& source = scope.state()->value_source;
  // Offered to the one variable that is made below, after which the store has its own source again.
  const std::shared_ptr<void> restore_source(nullptr,
                                             [&source, earlier = source](void*) { source = earlier; });
  source = [&](Table& table) {
    parts_->fill(table, *saved, training_state);
    return true;
  };
  if (saved->dynamic()) {
    return scope.dynamic_variable(
        name, saved->shape[1],
        {.dtype = saved->dtype,
         .key_type = saved->key_type,
         .trainable = saved->trainable,
         .default_row = saved->default_row.empty() ? Tensor() : Tensor::of(saved->default_row)});
  }
  const bool spreads = saved->kind == "sharded" && !scope.state()->default_partitioner;
  return scope.variable(name, saved->shape,
                        {.dtype = saved->dtype,
                         .trainable = saved->trainable,
                         .partitioner = spreads ? fixed_shards(scope.communicator().size()) : Partitioner()});
}

}  // namespace shardgrad
