#include "shardgrad/apps/retrieval/train/evaluation.h"

#include "shardgrad/core/base/advice.h"
#include "shardgrad/core/log.h"

namespace shardgrad::retrieval {
namespace {

// People take some things again and again, such as songs and groceries.
void warn_of_repeats(std::span<const Probe> probes, const std::string& rows, const TrainConfig& config,
                     const Communicator& world) {
  if (*config.validation.keep_seen) return;
  Index wanted = 0, repeats = 0;
  for (const Probe& probe : probes) {
    std::vector<Index> seen(probe.seen.begin(), probe.seen.end());
    std::ranges::sort(seen);
    wanted += std::ssize(probe.wanted);
    for (const Index item : probe.wanted) repeats += std::ranges::binary_search(seen, item) ? 1 : 0;
  }
  if (const Index percent = 100 * world.sum(repeats) / world.sum(wanted); percent >= 25)
    warn(
        advice("{}% of {} repeat an item that their user has seen, and so count as missed; to rank such "
               "items too, pass `keep_seen`",
               percent, rows));
}

}  // namespace

Validation::Validation(const TrainingLog& log, const TrainConfig& config)
    : log_(&log), settings_(&config.validation), counts_(log.catalogue.counts()) {
  const Communicator& world = log.catalogue.world();
  const Index candidates =
      world.sum(std::ranges::count_if(log.users, [](const User& user) { return user.held_out > 0; }));
  if (candidates == 0)
    refuse("no user has enough rows to hold one out; check `user`, or give `epochs` without `no_refit`");

  std::vector<Index> held_out;
  for (const User& user : log.users) {
    const std::span<const Index> wanted = std::span(user.items).last(user.held_out);
    held_out.insert(held_out.end(), wanted.begin(), wanted.end());
    const bool is_sampled = static_cast<Index>(scale_to(scramble(user.key), candidates)) < *settings_->users;
    if (!wanted.empty() && is_sampled) probes_.push_back({&user, user.kept(), wanted});
  }
  if (world.sum(std::ssize(probes_)) == 0)
    refuse("the sample to validate on is empty; raise `validation_users`");
  std::vector<Index> held_out_counts(counts_.size());
  log.catalogue.tally(held_out, held_out_counts);
  std::ranges::transform(counts_, held_out_counts, counts_.begin(), std::minus());

  warn_of_repeats(probes_, "the held-out rows", config, world);
  popular_ = measure(nullptr, log.catalogue, counts_, probes_, *settings_);
}

std::optional<Evaluation> evaluate(Network& network, const TrainingLog& log, const TrainConfig& config) {
  const Communicator& world = log.catalogue.world();
  if (world.sum(std::ssize(log.eval_users)) == 0) return std::nullopt;
  std::vector<Probe> probes;
  for (const User& later : log.eval_users) {
    const auto trained = std::ranges::lower_bound(log.users, later.key, {}, &User::key);
    const bool is_new = trained == log.users.end() || trained->key != later.key;
    probes.push_back(is_new ? Probe{&later, {}, later.items} : Probe{&*trained, trained->items, later.items});
  }
  warn_of_repeats(probes, advice("the rows of `eval`"), config, world);
  const std::vector<Index> counts = log.catalogue.counts();
  return Evaluation{*config.validation.top,
                    measure(&network, log.catalogue, counts, probes, config.validation),
                    measure(nullptr, log.catalogue, counts, probes, config.validation)};
}

}  // namespace shardgrad::retrieval
