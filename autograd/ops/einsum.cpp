// einsum is made of other ops. Two operands are laid out as [batch, left, summed] and [batch, summed, right]
// and multiplied. Of three, the pair that costs least goes first.

#include <algorithm>
#include <cctype>
#include <map>

#include "shardgrad/autograd/ops.h"
#include "shardgrad/core/base/strings.h"

namespace shardgrad {
namespace {

using Letters = std::string;

bool has_letter(const Letters& letters, char letter) { return letters.find(letter) != Letters::npos; }

// Both keep the order of `letters`.
Letters among(Letters letters, const Letters& others) {
  std::erase_if(letters, [&](char letter) { return !has_letter(others, letter); });
  return letters;
}
Letters without(Letters letters, const Letters& others) {
  std::erase_if(letters, [&](char letter) { return has_letter(others, letter); });
  return letters;
}

struct Factor {
  Var value;
  Letters axes;

  int axis(char letter) const { return static_cast<int>(axes.find(letter)); }

  // With 1 for a letter that it lacks.
  Shape shape_of(const Letters& letters) const {
    Shape shape;
    for (const char letter : letters)
      shape = shape + Shape{has_letter(axes, letter) ? value.shape()[axis(letter)] : 1};
    return shape;
  }

  // Those of its axes that `wanted` names, in that order. The others are summed.
  Factor as(const Letters& wanted) const {
    std::vector<int> dropped, order;
    for (const char letter : without(axes, wanted)) dropped.push_back(axis(letter));
    const Factor kept{dropped.empty() ? value : sum(value, dropped), among(axes, wanted)};
    for (const char letter : among(wanted, axes)) order.push_back(kept.axis(letter));
    return {std::ranges::is_sorted(order) ? kept.value : transpose(kept.value, order), among(wanted, axes)};
  }
};

Factor contracted(const Factor& a, const Factor& b, const Letters& out) {
  const Letters shared = among(a.axes, b.axes), batch = among(out, shared), summed = without(shared, out);
  const Letters left = without(among(out, a.axes), batch), right = without(among(out, b.axes), batch);
  if (summed.empty() || (left.empty() && right.empty())) {
    const Letters all = out + summed;
    const Var first = reshape(a.as(all).value, a.shape_of(all));
    return Factor{first * reshape(b.as(all).value, b.shape_of(all)), all}.as(out);
  }
  const Index batches = a.shape_of(batch).size(), depth = a.shape_of(summed).size();
  const Var rows = reshape(a.as(batch + left + summed).value, {batches, a.shape_of(left).size(), depth});
  const Var columns = reshape(b.as(batch + summed + right).value, {batches, depth, b.shape_of(right).size()});
  return Factor{reshape(batched_matmul(rows, columns), a.shape_of(batch + left) + b.shape_of(right)),
                batch + left + right}
      .as(out);
}

// The product of the first two can be far larger than all operands. It is made a few examples at a time, in
// the layout that the second product wants, and so is still in cache then.
Var of_three(const std::vector<Factor>& factors, const Letters& out, const std::map<char, Index>& extents) {
  constexpr double kValuesAtOnce = 1 << 19;
  const auto size = [&](const Letters& letters) {
    double product = 1;
    for (const auto& [letter, extent] : extents)
      product *= has_letter(letters, letter) ? static_cast<double>(extent) : 1;
    return product;
  };
  const auto cost = [&](int last) {
    const Letters pair = factors[(last + 1) % 3].axes + factors[(last + 2) % 3].axes;
    return size(pair) + size(among(pair, out + factors[last].axes) + factors[last].axes);
  };
  const int last = std::ranges::min({2, 1, 0}, {}, cost);
  const Letters& own = factors[last].axes;
  const Letters pair = factors[(last + 1) % 3].axes + factors[(last + 2) % 3].axes;
  const Letters batch = among(among(out, pair), own), summed = without(among(own, pair), out);
  const Letters middle = batch + without(among(out, pair), own) + summed;
  const std::array all{factors[(last + 1) % 3], factors[(last + 2) % 3],
                       factors[last].as(batch + summed + without(out, pair))};
  const auto product_of = [&](const Factor& a, const Factor& b, const Factor& c) {
    return contracted(contracted(a, b, middle), c, out).value;
  };
  if (out.empty() || !has_letter(middle, out[0]) || size(middle) <= kValuesAtOnce)
    return product_of(all[0], all[1], all[2]);

  const Index extent = extents.at(out[0]);
  const Index step = std::max<Index>(1, static_cast<Index>(kValuesAtOnce / size(without(middle, {out[0]}))));
  std::vector<Index> sizes;
  for (Index done = 0; done < extent; done += step) sizes.push_back(std::min(step, extent - done));
  std::array<std::vector<Var>, 3> pieces;
  for (std::size_t f = 0; f < all.size(); ++f)
    pieces[f] = has_letter(all[f].axes, out[0]) ? split(all[f].value, all[f].axis(out[0]), sizes)
                                                : std::vector(sizes.size(), all[f].value);
  std::vector<Var> results;
  for (std::size_t i = 0; i < sizes.size(); ++i)
    results.push_back(
        product_of({pieces[0][i], all[0].axes}, {pieces[1][i], all[1].axes}, {pieces[2][i], all[2].axes}));
  return concat(results, 0);
}

}  // namespace

Var einsum(std::string_view formula, const Var& a, const Var& b, const Var& c) {
  const std::vector<Var> operands = c.defined() ? std::vector{a, b, c} : std::vector{a, b};
  const std::size_t arrow = formula.find("->");
  const std::vector<Letters> names = detail::split(formula.substr(0, arrow), ',');
  if (arrow == std::string_view::npos || names.size() != operands.size())
    fail("einsum: '{}' must name the axes of {} operands and then, after ->, those of the result", formula,
         operands.size());
  const auto are_distinct = [](const Letters& letters) {
    return std::ranges::all_of(letters, [&](char letter) {
      return std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
             std::ranges::count(letters, letter) == 1;
    });
  };
  std::vector<Factor> factors;
  std::map<char, Index> extents;
  for (const Letters& axes : names) {
    const Factor& factor = factors.emplace_back(Factor{operands[factors.size()], axes});
    if (!are_distinct(axes) || std::ssize(axes) != factor.value.shape().rank() || !factor.value.defined())
      fail("einsum: '{}' must give each axis of {} a letter of its own", axes,
           to_string(factor.value.shape()));
    for (const char letter : axes) {
      const Index extent = factor.value.shape()[factor.axis(letter)];
      if (extents.emplace(letter, extent).first->second != extent)
        fail("einsum: in '{}', axis {} has the extents {} and {}", formula, letter, extents[letter], extent);
    }
  }
  const Letters out(detail::trim(formula.substr(arrow + 2)));
  if (!are_distinct(out) || among(out, detail::joined(names, "")) != out)
    fail("einsum: in '{}', the result must take each axis from an operand, and only once", formula);
  return c.defined() ? of_three(factors, out, extents) : contracted(factors[0], factors[1], out).value;
}

}  // namespace shardgrad
