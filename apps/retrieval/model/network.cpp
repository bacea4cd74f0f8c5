#include "shardgrad/apps/retrieval/model/network.h"

#include "shardgrad/apps/retrieval/built_in_towers.h"
#include "shardgrad/apps/retrieval/config/settings.h"
#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {
namespace {

constexpr Index kSubjectsAtOnce = 2048;

// The subjects of which the towers know anything, without the entries that they do not know.
struct KnownSubjects {
  KnownSubjects(std::span<const Subject> all, const Subjects& inputs, const std::vector<bool>& has_key,
                const std::vector<bool>& has_entry) {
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

Subjects subjects_of(std::span<const Subject> each) {
  Subjects all{Tensor::empty({std::ssize(each)}, DType::int64)};
  std::ranges::transform(each, all.keys.data<Index>(), &Subject::key);
  std::vector<Index> entries;
  for (const Subject& subject : each) {
    entries.insert(entries.end(), subject.entries.begin(), subject.entries.end());
    all.entries.splits.push_back(std::ssize(entries));
  }
  all.entries.ids = Tensor::of(entries);
  return all;
}

Network::Network(const TrainConfig& config, const LogSchema& schema, const Communicator& world,
                 const CreationHooks& hooks)
    : store_(world, {.seed = static_cast<std::uint64_t>(*config.training.seed)}),
      step_(store_),
      dim_(*config.model.dim),
      history_length_(config.reads_history() ? *config.model.length : 0),
      temperature_(*config.model.temperature),
      contrast_(config.training.contrast.value()) {
  if (!config.has_towers()) return;
  store_.set_creation_hooks(hooks);
  const TrainConfig::Model& model = config.model;
  const detail::TowersType type = model.own                ? model.own->type
                                  : config.reads_history() ? detail::type_of<SasRec>()
                                                           : detail::type_of<TwoTowers>();
  towers_ =
      type.make(store_, {dim_, *model.length, *model.layers, *model.heads, *model.dropout,
                         schema.user_features.has_value(), schema.item_features.has_value(), needs_.get()});
  store_.set_creation_hooks({});
  const auto lacks_table = [&](Ids kind) {
    return std::ranges::none_of(needs_->tables, [&](const auto& table) { return table.first == kind; });
  };
  if (schema.user_features && (history_length_ > 0 || lacks_table(Ids::user_features)))
    refuse("`user_features`: these towers do not read them");
  if (schema.item_features && lacks_table(Ids::item_features))
    refuse("`item_features`: these towers do not read them");
  if (lacks_table(Ids::items) && lacks_table(Ids::item_features))
    fail("the towers have no table for items; make one with Setup::table");
}

void Network::show_graph_of(const std::vector<User>& users) {
  if (!needs_->graph) return;
  Words mine, user_keys, item_keys;
  for (const User& user : users) {
    for (const Index item : user.items()) mine.insert(mine.end(), {user.key, item});
  }
  const Words pairs = concatenated(std::move(mine), store_.communicator());
  std::vector<std::pair<Index, Index>> edges;
  for (std::size_t i = 0; i < pairs.size(); i += 2) {
    edges.emplace_back(pairs[i], pairs[i + 1]);
    user_keys.push_back(pairs[i]);
    item_keys.push_back(pairs[i + 1]);
  }
  std::ranges::sort(edges);
  sort_distinct(user_keys);
  sort_distinct(item_keys);
  const Index nodes = std::ssize(user_keys) + std::ssize(item_keys);
  Words from, to;
  std::vector<float> degrees(nodes), values;
  for (const auto& [user, item] : edges) {
    const Index a = std::ranges::lower_bound(user_keys, user) - user_keys.begin(),
                b = std::ssize(user_keys) + (std::ranges::lower_bound(item_keys, item) - item_keys.begin());
    from.insert(from.end(), {a, b});
    to.insert(to.end(), {b, a});
    ++degrees[a];
    ++degrees[b];
  }
  for (std::size_t i = 0; i < from.size(); ++i)
    values.push_back(1 / std::sqrt(degrees[from[i]] * degrees[to[i]]));
  *needs_->graph = {Tensor::of(user_keys), Tensor::of(item_keys),
                    SparseMatrix({nodes, nodes}, Tensor::of(from), Tensor::of(to), Tensor::of(values))};
}

Subject Network::subject_of(const User& user, Index end, Words& storage) const {
  if (history_length_ == 0) return {user.key, user.features};
  for (Index i = std::max<Index>(0, end - history_length_); i < end; ++i)
    storage.push_back(user.events[i].item);
  return {user.key, storage};
}

void Network::declare(Ids kind, const Tensor& keys, const Declaration& ids) const {
  for (const auto& [its_kind, table] : needs_->tables) {
    if (its_kind == kind) ids.add(table, keys);
  }
}

void Network::declare(Side side, const Subjects& subjects, const Declaration& ids) const {
  declare(side, subjects.keys, ids);
  declare(entries_of(side), subjects.entries.ids, ids);
}

void Network::declare_graph(const Declaration& ids) const {
  if (!needs_->graph) return;
  declare(Ids::users, needs_->graph->users, ids);
  declare(Ids::items, needs_->graph->items, ids);
}

void Network::declare(const TrainingBlock& block, const Declaration& ids) const {
  declare_graph(ids);
  declare(Ids::users, block.users, ids);
  declare(Ids::items, block.targets, ids);
  declare(Ids::items, block.negatives.items, ids);
}

Var Network::vectors(Side side, const Subjects& subjects) const {
  const bool is_users = side == Ids::users;
  const Var made = (is_users ? towers_.users : towers_.items)(subjects);
  const Shape wanted{is_users && history_length_ > 0 ? subjects.entries.ids.size() : subjects.size(), dim_};
  if (!made.defined() || made.shape() != wanted)
    fail("the tower of {} gave the shape {}, but must give {}: a row of dim values for each {}",
         is_users ? "users" : "items", to_string(made.shape()), to_string(wanted),
         is_users && history_length_ > 0 ? "entry" : "subject");
  if (towers_.loss) return made;
  return is_users ? l2_normalize(made) * (1 / temperature_) : l2_normalize(made);
}

Var Network::losses(const TrainingBlock& block) const {
  if (towers_.loss) {
    const Var own = towers_.loss(block);
    if (!own.defined() || own.value().size() != block.size())
      fail("the loss has shape {}, but must hold one value for each of the block's {} examples",
           to_string(own.shape()), block.size());
    return reshape(own, {-1}) * block.weights;
  }
  const Var users = vectors(Ids::users, block.users);
  // The bilateral softmax loss (J. Wu and others, 2024), up to a factor.
  const Var targets = vectors(Ids::items, block.targets) * (1 / contrast_);
  return sampled_softmax_loss(users, targets, vectors(Ids::items, block.negatives.items),
                              block.negatives.log_weights, block.hits) *
         block.weights;
}

bool Network::has_overflowed(const TrainingBlock& block) const {
  const auto is_finite = [](const Var& rows) {
    return std::isfinite(max(sum(square(rows), {1})).value().item());
  };
  return !is_finite(towers_.users(block.users)) || !is_finite(towers_.items(block.targets));
}

Vectors Network::user_vectors(std::span<const User* const> users) {
  std::vector<Words> histories(users.size());
  std::vector<Subject> subjects;
  subjects.reserve(users.size());
  for (const User* user : users)
    subjects.push_back(subject_of(*user, std::ssize(user->events), histories[subjects.size()]));
  return vectors_of(Ids::users, subjects);
}

Vectors Network::item_vectors(std::span<const Item> items) {
  std::vector<Subject> subjects;
  subjects.reserve(items.size());
  for (const Item& item : items) subjects.push_back({item.key, item.features});
  return vectors_of(Ids::items, subjects);
}

std::vector<bool> Network::have_rows(Ids kind, const Tensor& keys) const {
  const auto table = std::ranges::find(needs_->tables, kind, &std::pair<Ids, DynamicVariable>::first);
  const bool is_beside_history = kind == Ids::users && history_length_ > 0;
  return table == needs_->tables.end() || is_beside_history ? std::vector<bool>(keys.size())
                                                            : table->second.lookup(keys).exists;
}

Vectors Network::vectors_of(Side side, std::span<const Subject> subjects) {
  Vectors result{.is_known = std::vector<bool>(subjects.size())};
  if (!towers_.items) return result;
  result.dim = dim_;
  result.values.resize(subjects.size() * dim_);
  const auto forward = [&](const Subjects& inputs) {
    if (side == Ids::items || history_length_ == 0) return vectors(side, inputs).value();
    std::vector<Index> last_entries(inputs.entries.splits.begin() + 1, inputs.entries.splits.end());
    for (Index& end : last_entries) --end;
    return gather(vectors(side, inputs), Tensor::of(last_entries)).value();
  };
  // A vector does not depend on its neighbours, so these blocks may follow the machine. Each pays for a whole
  // graph.
  const Communicator& world = store_.communicator();
  const Index my_blocks = needs_->graph ? 1 : 4 * world.max(thread_count()),
              at_once = kSubjectsAtOnce * (needs_->graph ? 64 : 1);
  const BatchShape shape{.blocks = my_blocks * world.size(), .block_size = at_once, .is_for_training = false};
  BlockStep step(store_);  // of its own, since threads may ask at once
  in_pieces(world, std::ssize(subjects), at_once, [&](Index first, Index size) {
    const Subjects all = subjects_of(subjects.subspan(first, size));
    const std::vector<bool> has_key = have_rows(side, all.keys);
    const KnownSubjects known(subjects.subspan(first, size), all, has_key,
                              have_rows(entries_of(side), all.entries.ids));
    const auto batch = step.prepare(shape, [&](Index block, const Declaration& ids) {
      const auto start = [&](Index i) {
        return known.subjects.begin() + std::ssize(known.subjects) * i / my_blocks;
      };
      Subjects inputs = subjects_of({start(block % my_blocks), start(block % my_blocks + 1)});
      declare_graph(ids);
      declare(side, inputs, ids);
      return inputs;
    });
    auto place = known.places.begin();
    for (const Tensor& rows : step.evaluate(batch, forward)) {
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
