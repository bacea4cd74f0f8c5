#pragma once

// What users have taken. A model keeps these histories, and a later log adds to them.

#include "shardgrad/apps/retrieval/data/records.h"
#include "shardgrad/io/checkpoint.h"
#include "shardgrad/io/sources/cells.h"

namespace shardgrad::retrieval {

/// Where a row of a history was found: in an earlier run's model, in the log in hand, or in both.
enum class Found : std::uint8_t { in_model, in_both, in_log };

struct Event {
  Index item = 0;
  double time = 0;  ///< on the model's `Clock`
  float weight = 1;
  std::uint32_t stamp : 30 = 0;  ///< a hash of the time as it was written, or else of the row before
  Found found : 2 = Found::in_log;

  bool is_new() const { return found == Found::in_log; }
};

inline std::uint32_t stamp_of(Moment time) {
  return scramble(static_cast<Index>(scramble(time.whole) + time.fraction)) >> 34;
}

struct User {
  Index key = 0;
  Index first_row = 0;  ///< in the data that it was read from; neither this nor the token is saved
  std::string token;
  std::vector<Index> features;  ///< those of the latest row
  std::vector<Event> events;    ///< by time, and then in the order of the rows

  /// The keys of the items, sorted and each once.
  Words items() const;
};

/// Null if there is none of that key among `users`, which are sorted by key.
const User* find_user(const std::vector<User>& users, Index key);

/// Puts what is `known` of a user before its events, and drops those that are among the known ones. Without
/// `by_stamp`, the item alone tells.
void add_earlier(User& user, const User& known, bool by_stamp);

/// A collective that warns if many events that are to judge a model are among those that it was `trained` on.
void warn_of_known_rows(const std::vector<User>& users, const std::vector<User>& trained,
                        const Communicator& world);

/// Users are dealt into lanes by their keys. Lane b fills block b of every batch, so a rank needs only the
/// users of its own blocks, and a block's contents do not depend on the number of ranks.
class Lanes {
 public:
  Lanes(Index count, int ranks);
  int rank_of(Index user) const { return ranks_[owner_of(user, std::ssize(ranks_))]; }

 private:
  std::vector<int> ranks_;  // by lane
};

/// A collective that makes the variables under histories/. `users` are those of this rank's lanes.
void store_histories(const std::vector<User>& users, const VariableStore& store);
/// False for a model of a release that kept none.
bool has_histories(const Checkpoint& checkpoint);
/// A collective. Nothing for such a model.
std::optional<std::vector<User>> load_histories(const Checkpoint& checkpoint, const Lanes& lanes,
                                                const Communicator& world);

}  // namespace shardgrad::retrieval
