#include "shardgrad/apps/serve/metrics.h"

namespace shardgrad::serve {

void Metrics::count(std::string_view model, std::string_view method, unsigned status, double seconds) {
  const std::scoped_lock lock(mutex_);
  Series& series = series_[{model, method}];
  ++series.by_status[status];
  series.seconds += seconds;
  for (std::size_t i = 0; i < kBounds.size(); ++i) series.within[i] += seconds <= kBounds[i] ? 1 : 0;
}

std::string Metrics::text(const ModelSlots& models) const {
  // A family's lines must stand together.
  std::map<std::string_view, std::string> families;
  const auto family = [&](const char* name, const char* type, const char* help) {
    std::string& lines = families[name] =
        fmt::format("# HELP shardgrad_{0} {1}\n# TYPE shardgrad_{0} {2}\n", name, help, type);
    return [&lines, name](const std::string& labels, auto value, const char* suffix = "") {
      lines += fmt::format("shardgrad_{}{}{{{}}} {}\n", name, suffix, labels, value);
    };
  };
  const auto requests = family("requests_total", "counter", "Requests that were answered.");
  const auto latency =
      family("request_duration_seconds", "histogram", "From a request's first byte to its answer.");
  const auto info = family("model_info", "gauge", "The model that is being served.");
  const auto failures =
      family("model_load_failures_total", "counter", "New models that could not be loaded.");
  const auto ids = family("ids_total", "counter", "Ids in the requests to this version.");
  const auto unknown = family("unknown_ids_total", "counter", "Those of them that it does not know.");
  const auto share = family("unknown_id_share", "gauge", "The one over the other.");

  for (const auto& [name, slot] : models) {
    const std::shared_ptr<const ServedModel> model = slot.current();
    const std::string labels = fmt::format(R"(model="{}")", name);
    const Index unknown_ids = model->unknown_ids, all_ids = model->ids;
    info(fmt::format(R"({},version="{}",digest="{}")", labels, model->version, model->digest), 1);
    failures(labels, slot.failed_loads());
    ids(labels, all_ids);
    unknown(labels, unknown_ids);
    share(labels, detail::share_of(unknown_ids, all_ids));
  }
  for (const std::scoped_lock lock(mutex_); const auto& [key, series] : series_) {
    const std::string labels = fmt::format(R"(model="{}",method="{}")", key.first, key.second);
    for (const auto& [status, count] : series.by_status)
      requests(fmt::format(R"({},code="{}")", labels, status), count);
    for (std::size_t i = 0; i < kBounds.size(); ++i)
      latency(
          fmt::format(R"({},le="{}")", labels, std::isinf(kBounds[i]) ? "+Inf" : fmt::to_string(kBounds[i])),
          series.within[i], "_bucket");
    latency(labels, series.seconds, "_sum");
    latency(labels, series.within.back(), "_count");
  }
  std::string all;
  for (const auto& [name, lines] : families) all += lines;
  return all;
}

}  // namespace shardgrad::serve
