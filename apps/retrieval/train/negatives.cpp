#include "shardgrad/apps/retrieval/train/negatives.h"

#include <numeric>

#include "shardgrad/core/kernels/plain_math.h"

namespace shardgrad::retrieval {

NegativeSampler::NegativeSampler(const Catalogue& items, const TrainConfig::Training& settings)
    : items_(&items),
      takes_all_(items.size() <= *settings.negatives),
      by_count_(static_cast<Index>(*settings.popular_negatives * static_cast<double>(*settings.negatives))),
      evenly_(*settings.negatives - by_count_) {
  Index mine = 0;
  for (const Item& item : items.mine()) mine += item.count;
  rows_ = items.world().sum(mine);
  starts_.push_back(sum_before(mine, items.world()));
  for (const Item& item : items.mine()) starts_.push_back(starts_.back() + item.count);
}

// Every rank makes all draws, and keeps those that fall on its own items.
std::vector<Index> NegativeSampler::my_places(const Random& random) const {
  const Index size = std::ssize(items_->mine());
  std::vector<Index> places;
  if (takes_all_) {
    places.resize(size);
    std::iota(places.begin(), places.end(), 0);
    return places;
  }
  for (Index i = 0; i < evenly_; ++i) {
    const Index place = static_cast<Index>(random.below(items_->size(), i)) - items_->items_before();
    if (place >= 0 && place < size) places.push_back(place);
  }
  for (Index i = 0; i < by_count_; ++i) {
    const auto row = static_cast<Index>(random.below(rows_, evenly_ + i));
    if (row >= starts_.front() && row < starts_.back())
      places.push_back(std::ranges::upper_bound(starts_, row) - starts_.begin() - 1);
  }
  std::ranges::sort(places);
  return places;
}

double NegativeSampler::expected_draws(Index place) const {
  if (takes_all_) return 1;
  const Index count = starts_[place + 1] - starts_[place];
  return static_cast<double>(evenly_) / static_cast<double>(items_->size()) +
         static_cast<double>(by_count_ * count) / static_cast<double>(rows_);
}

Negatives NegativeSampler::draw(const Random& random) const {
  const std::vector<Index> places = my_places(random);
  Words mine;
  for (auto first = places.begin(), end = first; first != places.end(); first = end) {
    while (end != places.end() && *end == *first) ++end;
    const Item& item = items_->mine()[*first];
    const auto weight = static_cast<float>(static_cast<double>(end - first) / expected_draws(*first));
    mine.insert(mine.end(), {item.key, packed(0, plain::log(weight))});
    put_list(mine, item.features);
  }

  const std::vector<Words> all = items_->world().all_gather(std::move(mine));
  std::vector<Subject> subjects;
  std::vector<float> log_weights;
  for (const Words& words : all) {
    for (WordReader reader(words); !reader.done();) {
      const Index key = reader.word();
      log_weights.push_back(float_in(reader.word()));
      subjects.push_back({key, reader.list()});
    }
  }
  return {subjects_of(subjects), Tensor::of(log_weights)};
}

}  // namespace shardgrad::retrieval
