#include "shardgrad/apps/retrieval/data/catalogue.h"

#include <numeric>

namespace shardgrad::retrieval {
namespace {

constexpr Index kItemsAtOnce = Index{1} << 15;
constexpr const char* kRecords = "catalogue/records";
constexpr const char* kStarts = "catalogue/starts";

void put_item(Words& words, const Item& item) {
  words.insert(words.end(), {item.key, item.count, item.earlier_count});
  put_text(words, item.token);
  put_list(words, item.features);
}

Item take_item(WordReader& reader) {
  Item item{reader.word(), reader.word(), reader.word(), std::string(reader.text())};
  const std::span<const Index> features = reader.list();
  item.features.assign(features.begin(), features.end());
  return item;
}

Tensor numbers_from(Index first, Index count) {
  Tensor numbers = Tensor::empty({count}, DType::int64);
  std::iota(numbers.span<Index>().begin(), numbers.span<Index>().end(), first);
  return numbers;
}

}  // namespace

Index sum_before(Index value, const Communicator& world) {
  std::vector<Index> by_rank(world.size());
  by_rank[world.rank()] = value;
  world.sum(by_rank);
  return std::accumulate(by_rank.begin(), by_rank.begin() + world.rank(), Index{0});
}

Catalogue::Catalogue(std::vector<Item> mine, Communicator world)
    : mine_(std::move(mine)),
      world_(std::move(world)),
      size_(world_.sum(std::ssize(mine_))),
      items_before_(sum_before(std::ssize(mine_), world_)) {
  std::ranges::sort(mine_, {}, &Item::key);
}

const Item* Catalogue::find(Index key) const {
  const auto found = std::ranges::lower_bound(mine_, key, {}, &Item::key);
  return found != mine_.end() && found->key == key ? &*found : nullptr;
}

std::vector<Index> Catalogue::counts() const {
  std::vector<Index> all(mine_.size());
  std::ranges::transform(mine_, all.begin(), &Item::count);
  return all;
}

std::vector<Words> Catalogue::send_to_owners(std::span<const Index> keys) const {
  std::vector<Words> outgoing(world_.size());
  for (const Index key : keys) outgoing[owner_of(key, world_.size())].push_back(key);
  return deliver(std::move(outgoing), world_);
}

std::vector<Item> Catalogue::fetch(std::span<const Index> keys) const {
  std::vector<Words> answers;
  for (const Words& asked : send_to_owners(keys)) {
    Words& answer = answers.emplace_back();
    for (const Index key : asked) put_item(answer, *find(key));
  }
  answers = deliver(std::move(answers), world_);
  std::vector<WordReader> readers(answers.begin(), answers.end());
  std::vector<Item> items;
  items.reserve(keys.size());
  for (const Index key : keys) items.push_back(take_item(readers[owner_of(key, world_.size())]));
  return items;
}

void Catalogue::tally(std::span<const Index> keys, std::vector<Index>& counts) const {
  for (const Words& named : send_to_owners(keys)) {
    for (const Index key : named) ++counts[find(key) - mine_.data()];
  }
}

void Catalogue::put_into(const VariableStore& store) const {
  Words words;
  std::vector<Index> starts;
  for (const Item& item : mine_) {
    starts.push_back(std::ssize(words));
    put_item(words, item);
  }
  const Index words_before = sum_before(std::ssize(words), world_);
  for (Index& start : starts) start += words_before;

  const auto make_variable = [&](const char* name, const Words& mine, Index before) {
    const Variable variable =
        store.variable(name, {world_.sum(std::ssize(mine))},
                       {.dtype = DType::int64, .partitioner = fixed_shards(world_.size())});
    in_pieces(world_, std::ssize(mine), 8 * kItemsAtOnce, [&](Index first, Index size) {
      variable.scatter_update({numbers_from(before + first, size),
                               Tensor::of(Words(mine.begin() + first, mine.begin() + first + size))});
    });
  };
  make_variable(kRecords, words, words_before);
  make_variable(kStarts, starts, items_before_);
}

Catalogue Catalogue::load(const Checkpoint& checkpoint, const Communicator& world) {
  const VariableStore scratch(world, {.partitioner = fixed_shards(world.size())});
  const AnyVariable records = checkpoint.load(scratch, kRecords), starts = checkpoint.load(scratch, kStarts);
  const Index size = starts.shape()[0];
  const auto start_of = [&](Index item) {
    const Index saved = starts.sparse_read(numbers_from(std::min(item, size - 1), 1)).data<Index>()[0];
    return item < size ? saved : records.shape()[0];
  };

  std::vector<Item> mine;
  const Index begin = size * world.rank() / world.size(), end = size * (world.rank() + 1) / world.size();
  in_pieces(world, end - begin, kItemsAtOnce, [&](Index first, Index count) {
    const Index from = start_of(begin + first), to = start_of(begin + first + count);
    const Tensor words = records.sparse_read(numbers_from(from, to - from));
    std::vector<Words> outgoing(world.size());
    for (WordReader reader(words.span<Index>()); !reader.done();) {
      const Item item = take_item(reader);
      put_item(outgoing[owner_of(item.key, world.size())], item);
    }
    for (const Words& incoming : deliver(std::move(outgoing), world)) {
      for (WordReader reader(incoming); !reader.done();) mine.push_back(take_item(reader));
    }
  });
  return {std::move(mine), world};
}

Catalogue with_earlier_items(std::vector<Item> of_log, const Catalogue& before, const Communicator& world) {
  std::vector<bool> is_in_log(before.mine().size());
  for (Item& item : of_log) {
    const Item* earlier = before.find(item.key);
    if (earlier == nullptr) continue;
    is_in_log[earlier - before.mine().data()] = true;
    item.earlier_count = earlier->earlier_count;
    item.count += earlier->earlier_count;
  }
  for (std::size_t place = 0; place < is_in_log.size(); ++place) {
    const Item& earlier = before.mine()[place];
    if (is_in_log[place] || earlier.earlier_count == 0) continue;
    of_log.push_back(earlier);
    of_log.back().count = earlier.earlier_count;
  }
  return {std::move(of_log), world};
}

}  // namespace shardgrad::retrieval
