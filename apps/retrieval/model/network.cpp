#include "shardgrad/apps/retrieval/model/network.h"

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kSubjectsAtOnce = 2048;

// The subjects of which a side knows anything, without the entries that it does not know.
struct KnownSubjects {
  KnownSubjects(const Side& side, std::span<const Subject> all) {
    const SideInputs inputs(all);
    const auto rows_exist = [](const std::optional<DynamicVariable>& table, const Tensor& keys) {
      return table ? table->lookup(keys).exists : std::vector<bool>(keys.size());
    };
    const std::vector<bool> has_key = rows_exist(side.key_table, inputs.keys);
    const std::vector<bool> has_entry = rows_exist(side.entry_table, inputs.entries.ids);
    entries.reserve(has_entry.size());  // the subjects point into it
    for (Index i = 0; i < inputs.size(); ++i) {
      const std::size_t first = entries.size();
      for (Index j = 0; j < std::ssize(all[i].entries); ++j) {
        if (has_entry[inputs.entries.splits[i] + j]) entries.push_back(all[i].entries[j]);
      }
      if (!has_key[i] && entries.size() == first) continue;
      subjects.push_back({all[i].key, std::span(entries).subspan(first)});
      places.push_back(i);
    }
  }

  std::vector<Subject> subjects;
  std::vector<Index> places;  // among all
  std::vector<Index> entries;
};

}  // namespace

Network::Network(const TrainConfig& config, const LogSchema& schema, const Communicator& world,
                 const CreationHooks& hooks)
    : store_(world, {.seed = static_cast<std::uint64_t>(*config.training.seed)}),
      step_(store_),
      dim_(*config.model.dim),
      history_length_(config.is(Architecture::sasrec) ? *config.model.length : 0),
      temperature_(*config.model.temperature),
      contrast_(config.training.contrast.value()) {
  if (!config.has_towers()) return;
  store_.set_creation_hooks(hooks);
  items_ = std::make_unique<Tower>(store_ / "items", config.model, schema.item_features.has_value());
  if (history_length_ > 0) {
    users_ = std::make_unique<HistoryReader>(store_ / "users", config.model, items_->key_table.value());
  } else {
    users_ = std::make_unique<Tower>(store_ / "users", config.model, schema.user_features.has_value());
  }
  store_.set_creation_hooks({});
}

Subject Network::subject_of(const User& user, Index end, Words& storage) const {
  if (history_length_ == 0) return {user.key, user.features};
  for (Index i = std::max<Index>(0, end - history_length_); i < end; ++i)
    storage.push_back(user.events[i].item);
  return {user.key, storage};
}

void Network::declare(const TrainingBlock& block, const Declaration& ids) const {
  users_->declare(block.users, ids);
  items_->declare(block.targets, ids);
  items_->declare(block.negatives.items, ids);
}

Var Network::losses(const TrainingBlock& block) const {
  const Var users = of_users(block.users);
  // The bilateral softmax loss (J. Wu and others, 2024), up to a factor.
  const Var targets = of_items(block.targets) * (1 / contrast_);
  return sampled_softmax_loss(users, targets, of_items(block.negatives.items), block.negatives.log_weights,
                              block.hits) *
         block.weights;
}

bool Network::has_overflowed(const TrainingBlock& block) const {
  const auto is_finite = [](const Var& vectors) {
    return std::isfinite(max(sum(square(vectors), {1})).value().item());
  };
  return !is_finite(users_->vectors(block.users)) || !is_finite(items_->vectors(block.targets));
}

Vectors Network::user_vectors(std::span<const User* const> users) {
  std::vector<Words> histories(users.size());
  std::vector<Subject> subjects;
  subjects.reserve(users.size());
  for (const User* user : users)
    subjects.push_back(subject_of(*user, std::ssize(user->events), histories[subjects.size()]));
  return vectors_of(users_.get(), subjects, [&](const SideInputs& inputs) {
    if (history_length_ == 0) return of_users(inputs).value();
    std::vector<Index> last_entries(inputs.entries.splits.begin() + 1, inputs.entries.splits.end());
    for (Index& end : last_entries) --end;
    return gather(of_users(inputs), Tensor::of(last_entries)).value();
  });
}

Vectors Network::item_vectors(std::span<const Item> items) {
  std::vector<Subject> subjects;
  subjects.reserve(items.size());
  for (const Item& item : items) subjects.push_back({item.key, item.features});
  return vectors_of(items_.get(), subjects,
                    [&](const SideInputs& inputs) { return of_items(inputs).value(); });
}

Vectors Network::vectors_of(const Side* side, std::span<const Subject> subjects, const Forward& forward) {
  Vectors result{.is_known = std::vector<bool>(subjects.size())};
  if (side == nullptr) return result;
  result.dim = dim_;
  result.values.resize(subjects.size() * dim_);

  // A vector does not depend on its neighbours, so these blocks may follow the machine.
  const Communicator& world = store_.communicator();
  const Index my_blocks = 4 * world.max(thread_count());
  const BatchShape shape{
      .blocks = my_blocks * world.size(), .block_size = kSubjectsAtOnce, .is_for_training = false};
  in_pieces(world, std::ssize(subjects), kSubjectsAtOnce, [&](Index first, Index size) {
    const KnownSubjects known(*side, subjects.subspan(first, size));
    const auto batch = step_.prepare(shape, [&](Index block, const Declaration& ids) {
      const auto start = [&](Index i) {
        return known.subjects.begin() + std::ssize(known.subjects) * i / my_blocks;
      };
      SideInputs inputs({start(block % my_blocks), start(block % my_blocks + 1)});
      side->declare(inputs, ids);
      return inputs;
    });
    auto place = known.places.begin();
    for (const Tensor& rows : step_.evaluate(batch, forward)) {
      for (Index row = 0; row < rows.size() / dim_; ++row, ++place) {
        result.is_known[first + *place] = true;
        std::copy_n(rows.data<float>() + row * dim_, dim_, &result.values[(first + *place) * dim_]);
      }
    }
  });
  return result;
}

void Network::restore(const Checkpoint& checkpoint, const RestoreOptions& options) const {
  RestoreOptions only_weights = options;
  only_weights.partial = true;
  const std::shared_ptr<const Restoration> done = checkpoint.restore(store_, only_weights);
  std::vector<std::string> lacking = done->missing;
  lacking.insert(lacking.end(), done->mismatched.begin(), done->mismatched.end());
  if (!lacking.empty())
    fail<InputError>("the saved model is another network: it has no weights that fit {}",
                     joined(lacking, ", "));
}

}  // namespace shardgrad::retrieval
