#include "shardgrad/apps/retrieval/rank/ranker.h"

#include <bit>
#include <cmath>

#include "shardgrad/core/kernels/gemm.h"
#include "shardgrad/core/parallel.h"

namespace shardgrad::retrieval {
namespace {

// The scores of so many queries and items stay in a core's cache.
constexpr Index kTileQueries = 192;
constexpr Index kTileItems = 256;

bool is_better(const Choice& a, const Choice& b) {
  return a.score > b.score || (a.score == b.score && a.key < b.key);
}

// Without a branch, so that it becomes vector code.
bool any_above(const float* scores, Index count, float bar) {
  int found = 0;
  for (Index i = 0; i < count; ++i) found |= scores[i] > bar ? 1 : 0;
  return found != 0;
}

}  // namespace

// A query as every rank sees it.
struct Ranker::Asked {
  const float* vector;              // null to rank by count
  std::span<const Index> excluded;  // sorted
  Ranking best;            // of this rank's items; while they are offered, a heap with the worst on top
  float bar = -HUGE_VALF;  // that a later item must beat

  bool excludes(Index key) const { return std::ranges::binary_search(excluded, key); }

  void offer(const Choice& choice, Index top) {
    if (excludes(choice.key)) return;
    best.push_back(choice);
    std::ranges::push_heap(best, is_better);
    if (std::ssize(best) > top) {
      std::ranges::pop_heap(best, is_better);
      best.pop_back();
    }
    if (std::ssize(best) == top) bar = best.front().score;
  }
};

Ranker::Ranker(const Catalogue& items, Vectors vectors, const std::vector<Index>& counts)
    : items_(&items), dim_(vectors.dim), tiles_(std::move(vectors.values)) {
  const Index size = std::ssize(items.mine());
  for (Index first = 0; first < size; first += kTileItems) {
    const Index count = std::min(kTileItems, size - first);
    float* tile = tiles_.data() + first * dim_;
    const std::vector<float> rows(tile, tile + count * dim_);
    for (Index item = 0; item < count; ++item) {
      for (Index column = 0; column < dim_; ++column)
        tile[column * count + item] = rows[item * dim_ + column];
    }
  }
  for (Index place = 0; place < size; ++place)
    by_count_.push_back({items.mine()[place].key, static_cast<float>(counts[place])});
  std::ranges::sort(by_count_, is_better);
}

Index Ranker::queries_at_once(Index top) const {
  constexpr Index kMostQueries = 16 * kTileQueries, kMostChoices = Index{1} << 20;
  return std::max<Index>(1, std::min(kMostQueries, kMostChoices / top) / items_->world().size());
}

// Items come in the order of their keys, so one that only equals the bar loses the tie.
void Ranker::rank_by_product(std::span<Asked* const> queries, Index top) const {
  std::vector<float> vectors, scores(queries.size() * kTileItems);
  for (const Asked* query : queries) vectors.insert(vectors.end(), query->vector, query->vector + dim_);
  const std::vector<Item>& items = items_->mine();
  for (Index first = 0; first < std::ssize(items); first += kTileItems) {
    const Index count = std::min(kTileItems, std::ssize(items) - first);
    multiply(Product<float>{std::ssize(queries),
                            dim_,
                            count,
                            {vectors.data(), dim_, 1},
                            {tiles_.data() + first * dim_, count, 1},
                            scores.data()});
    const float* row = scores.data();
    for (Asked* query : queries) {
      if (any_above(row, count, query->bar)) {
        for (Index i = 0; i < count; ++i) {
          if (row[i] > query->bar) query->offer({items[first + i].key, row[i]}, top);
        }
      }
      row += count;
    }
  }
}

void Ranker::rank_by_count(Asked& query, Index top) const {
  for (const Choice& choice : by_count_) {
    if (std::ssize(query.best) == top) return;
    if (!query.excludes(choice.key)) query.best.push_back(choice);
  }
}

std::vector<Ranking> Ranker::best(const Queries& queries, Index top) const {
  const Communicator& world = items_->world();
  Words mine;
  for (std::size_t i = 0; i < queries.excluded.size(); ++i) {
    mine.push_back(queries.vectors.is_known[i] ? 1 : 0);
    put_list(mine, queries.excluded[i]);
    std::sort(mine.end() - std::ssize(queries.excluded[i]), mine.end());
  }
  const std::vector<Words> described = world.all_gather(std::move(mine));
  const std::vector<std::vector<float>> vectors = world.all_gather(queries.vectors.values);

  std::vector<std::vector<Asked>> asked(world.size());
  std::vector<Asked*> with_vectors;
  for (int rank = 0; rank < world.size(); ++rank) {
    for (WordReader reader(described[rank]); !reader.done();) {
      const float* vector = reader.word() == 1 ? &vectors[rank][asked[rank].size() * dim_] : nullptr;
      asked[rank].push_back({vector, reader.list()});
    }
    for (Asked& query : asked[rank]) {
      if (query.vector == nullptr) {
        rank_by_count(query, top);
      } else {
        with_vectors.push_back(&query);
      }
    }
  }
  const Index count = std::ssize(with_vectors);
  world.together([&] {
    parallel_for((count + kTileQueries - 1) / kTileQueries, [&](Index tile) {
      const Index first = tile * kTileQueries;
      rank_by_product(std::span(with_vectors).subspan(first, std::min(kTileQueries, count - first)), top);
    });
  });

  std::vector<Words> answers(world.size());
  for (int rank = 0; rank < world.size(); ++rank) {
    for (const Asked& query : asked[rank]) {
      answers[rank].push_back(std::ssize(query.best));
      for (const Choice& choice : query.best)
        answers[rank].insert(answers[rank].end(), {choice.key, std::bit_cast<std::int32_t>(choice.score)});
    }
  }
  std::vector<Ranking> rankings(queries.excluded.size());
  for (const Words& answer : deliver(std::move(answers), world)) {
    WordReader reader(answer);
    for (Ranking& ranking : rankings) {
      for (Index left = reader.word(); left > 0; --left)
        ranking.push_back({reader.word(), std::bit_cast<float>(static_cast<std::int32_t>(reader.word()))});
    }
  }
  for (Ranking& ranking : rankings) {
    std::ranges::sort(ranking, is_better);
    ranking.resize(std::min(std::ssize(ranking), top));
  }
  return rankings;
}

}  // namespace shardgrad::retrieval
