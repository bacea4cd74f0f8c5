#include <array>
#include <cmath>

#include "shardgrad/apps/runs/backtest.h"

namespace shardgrad::detail {
namespace {

// The usual metrics that these periods have.
std::vector<std::string> metrics_in(const Json& periods) {
  std::vector<std::string> names{"auc", "logloss", "rmse", "calibration", "recall", "ndcg"};
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::none_of(periods,
                                [&](const Json& period) { return period.at("frozen").contains(name); });
  });
  return names;
}

// NaN if the period has none.
double figure_in(const Json& period, const char* model, const std::string& metric) {
  const Json value = period.at(model).value(metric, Json());
  return value.is_number() ? value.get<double>() : NAN;
}

}  // namespace

std::string backtest_table(const Json& periods) {
  std::string text = fmt::format("{:<29}", ""), heads = fmt::format("{:<19}{:>10}", "period", "rows");
  for (const std::string& metric : metrics_in(periods)) {
    text += fmt::format("{:>22}", metric);
    heads += fmt::format("{:>13}{:>9}", "continued", "frozen");
  }
  text += "\n" + heads;
  for (const Json& period : periods) {
    text += fmt::format("\n{:<19}{:>10}", period.at("start").get<std::string>(),
                        period.at("examples").get<Index>());
    for (const std::string& metric : metrics_in(periods))
      text += fmt::format("{:>13.4f}{:>9.4f}", figure_in(period, "continued", metric),
                          figure_in(period, "frozen", metric));
    if (period.at("trained") == false) text += "  passed over";
  }
  return text;
}

// A panel for each metric, one below the other. No text in it is the user's.
std::string backtest_plot(const Json& periods) {
  constexpr double kLeft = 70, kWidth = 540, kHeight = 140, kPanel = 200;
  constexpr std::array<std::pair<const char*, const char*>, 2> kLines{
      {{"continued", "#1f77b4"}, {"frozen", "#d95f02"}}};
  std::string svg;
  double top = 40;
  const auto label = [&](double x, double y, std::string_view anchor, std::string_view text,
                         const char* colour = "black") {
    svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="{}" fill="{}">{}</text>)", x, y, anchor, colour,
                       text);
  };
  for (const std::string& metric : metrics_in(periods)) {
    double low = HUGE_VAL, high = -HUGE_VAL;
    for (const Json& period : periods) {
      for (const auto& [model, colour] : kLines) {
        low = std::fmin(low, figure_in(period, model, metric) - 1e-4);
        high = std::fmax(high, figure_in(period, model, metric) + 1e-4);
      }
    }
    if (low > high) continue;
    svg += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="none" stroke="grey"/>)", kLeft,
                       top, kWidth, kHeight);
    label(kLeft, top - 8, "start", metric);
    label(kLeft - 6, top + 10, "end", fmt::format("{:.4g}", high));
    label(kLeft - 6, top + kHeight, "end", fmt::format("{:.4g}", low));
    label(kLeft, top + kHeight + 16, "start", periods.front().at("start").get<std::string>());
    label(kLeft + kWidth, top + kHeight + 16, "end", periods.back().at("start").get<std::string>());
    for (double right = kLeft + kWidth - 70; const auto& [model, colour] : kLines) {
      label(std::exchange(right, right + 70), top - 8, "end", model, colour);
      std::string points;
      for (double place = 0.5; const Json& period : periods) {
        const double x = kLeft + kWidth * place++ / static_cast<double>(periods.size());
        const double y = top + kHeight * (high - figure_in(period, model, metric)) / (high - low);
        if (std::isnan(y)) continue;
        points += fmt::format("{:.1f},{:.1f} ", x, y);
        svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", x, y, colour);
      }
      svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}"/>)", points, colour);
    }
    top += kPanel;
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{}" font-family="sans-serif" )"
      R"(font-size="13" style="background:white">{}</svg>)",
      top - 30, svg);
}

}  // namespace shardgrad::detail
