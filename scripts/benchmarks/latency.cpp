// The time of one call of Predictor::score: latency MODEL LOG, for a model of a log in Criteo's format.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <span>

#include "shardgrad/apps/ctr/predictor.h"
#include "shardgrad/core/base/strings.h"

namespace {

using Rows = std::vector<std::vector<std::string>>;

void measure(shardgrad::ctr::Predictor& predictor, const std::string& path, int rows_a_call, int calls) {
  std::vector<std::string> columns;
  for (int i = 1; i <= 39; ++i)
    columns.push_back(i <= 13 ? fmt::format("I{}", i) : fmt::format("C{}", i - 13));
  std::ifstream log(path);
  std::vector<double> times;
  for (int call = 0; call < calls; ++call) {
    Rows rows;
    for (std::string line; std::ssize(rows) < rows_a_call && std::getline(log, line);) {
      rows.push_back(shardgrad::detail::split(line.substr(line.find('\t') + 1), '\t'));
      rows.back().resize(columns.size());
    }
    const auto start = std::chrono::steady_clock::now();
    predictor.score(columns, rows);
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  fmt::print("| {} | {:.0f} | {:.0f} |\n", rows_a_call, times[calls / 2], times[calls * 99 / 100]);
}

}  // namespace

int main(int argc, char** argv) {
  const std::span arguments(argv, argc);
  if (argc != 3) {
    fmt::print(stderr, "usage: latency MODEL LOG\n");
    return 2;
  }
  shardgrad::ctr::Predictor predictor(arguments[1]);
  fmt::print("| rows in a call | median, µs | 99th percentile |\n|---|---|---|\n");
  measure(predictor, arguments[2], 1, 10000);
  measure(predictor, arguments[2], 500, 1000);
}
