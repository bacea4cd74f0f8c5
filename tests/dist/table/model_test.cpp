// Any sequence of operations, on any partitioning, equals the same on a plain array or map.

#include "dist/scenarios.h"
#include "dist/tables.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::test {
namespace {

struct Scatter {
  void (AnyVariable::*call)(const IndexedSlices&) const;
  double (*rule)(double old, double given);
};

constexpr std::array<Scatter, 7> kScatters{{
    {&AnyVariable::scatter_update, [](double, double given) { return given; }},
    {&AnyVariable::scatter_add, [](double old, double given) { return old + given; }},
    {&AnyVariable::scatter_sub, [](double old, double given) { return old - given; }},
    {&AnyVariable::scatter_mul, [](double old, double given) { return old * given; }},
    {&AnyVariable::scatter_div, [](double old, double given) { return old / given; }},
    {&AnyVariable::scatter_min, [](double old, double given) { return std::min(old, given); }},
    {&AnyVariable::scatter_max, [](double old, double given) { return std::max(old, given); }},
}};
constexpr std::size_t kMultiply = 3;

// What every kind of variable does. `row` is the model: it gives a row, and creates it if it is missing.
class RowModel {
 public:
  RowModel(DType dtype, std::function<double*(Index)> row) : dtype_(dtype), row_(std::move(row)) {}

  void combine(double& value, std::size_t scatter, double given) const {
    const double exact = kScatters[scatter].rule(value, given);
    value = dtype_ == DType::float64   ? exact
            : dtype_ == DType::float32 ? static_cast<float>(exact)
                                       : std::trunc(exact);
  }

  void scatter(const AnyVariable& variable, Tensor keys, std::size_t op, std::uint64_t seed) const {
    if (op == kMultiply) keys = keys.rows(0, std::min<Index>(keys.size(), 3));  // lest integers overflow
    const IndexedSlices slices{keys, values_for(variable, keys, seed)};
    (variable.*kScatters[op].call)(share_of(slices, world(), seed));
    apply(slices, op);
  }

  // A lookup, whose result is checked, and a step of SGD on it.
  void train(const AnyVariable& variable, const Tensor& keys, Optimizer& optimizer,
             std::uint64_t seed) const {
    const IndexedSlices gradient{keys, values_for(variable, keys, seed)},
        mine = share_of(gradient, world(), seed);
    Tape tape;
    const Var rows = embedding_lookup(variable, mine.indices);
    require_rows(rows.value(), mine.indices);
    if (!variable.trainable()) return;
    optimizer.minimize(tape, rows * mine.values);
    apply(sum_duplicates({&gradient, 1}), 2);
  }

  void require_rows(const Tensor& rows, const Tensor& keys) const {
    const Index width = rows.shape().from(1).size();
    Numbers expected;
    for (const Index key : keys.cast(DType::int64).to_vector<Index>()) {
      const double* row = row_(key);
      expected.insert(expected.end(), row, row + width);
    }
    require(world(), numbers(rows) == expected, "the rows that were read");
  }

 private:
  Tensor values_for(const AnyVariable& variable, const Tensor& keys, std::uint64_t seed) const {
    return small_numbers(variable.shape().with(0, keys.size()), seed, dtype_);
  }

  void apply(const IndexedSlices& slices, std::size_t op) const {
    const Numbers given = numbers(slices.values);
    const Index width = slices.values.shape().from(1).size();
    const double* next = given.data();
    for (const Index key : slices.indices.cast(DType::int64).to_vector<Index>()) {
      for (double& value : std::span(row_(key), width)) combine(value, op, *next++);
    }
  }

  DType dtype_;
  std::function<double*(Index)> row_;
};

Tensor ids_below(Index limit, const Step& step) {
  std::vector<Index> values = limit == 0 ? std::vector<Index>() : step.ids;
  for (Index& id : values) id %= limit;
  return ids(values);
}

Variable partitioned(const VariableStore& store, const Tensor& start, Choices& setup) {
  const int shards = setup.below(7);
  if (setup.below(3) > 0) {
    return store.variable("table", start.shape(),
                          {.initializer = start,
                           .dtype = start.dtype(),
                           .partitioner = shards == 0 ? Partitioner() : fixed_shards(shards)});
  }
  std::vector<Index> sizes{start.shape()[0]};
  for (int i = 0; i < shards; ++i) {
    sizes.push_back(std::min<Index>(sizes.front(), setup.below(5)));
    sizes.front() -= sizes.back();
  }
  return joined(store, start, sizes);
}

// The last rank sets two positions of axis 1 in each row.
void batch_update(const Variable& variable, const RowModel& model, double* array, std::uint64_t seed) {
  const Shape& shape = variable.shape();
  std::vector<Index> positions(2 * shape[0]);
  const Tensor values = small_numbers(shape.with(1, 2), seed, variable.dtype());
  const Numbers given = numbers(values);
  const Index chunk = shape.from(2).size();
  for (Index i = 0; i < std::ssize(positions); ++i) {
    positions[i] = static_cast<Index>(Random(seed).below(shape[1], i));
    for (Index j = 0; j < chunk; ++j)
      model.combine(array[(i / 2 * shape[1] + positions[i]) * chunk + j], 0, given[i * chunk + j]);
  }
  variable.batch_scatter_update(is_last_rank() ? IndexedSlices{Tensor::of({shape[0], 2}, positions), values}
                                               : IndexedSlices{});
}

void assign(const Variable& variable, const RowModel& model, double* array, Choices& choices,
            std::uint64_t seed) {
  const int op = choices.below(3);
  const Tensor value =
      small_numbers(choices.below(2) == 0 ? Shape{} : variable.shape(), seed, variable.dtype());
  (variable.*std::array{&Variable::assign, &Variable::assign_add, &Variable::assign_sub}[op])(value);
  const Numbers given = numbers(value);
  for (Index i = 0; i < variable.shape().size(); ++i) model.combine(array[i], op, given[i % given.size()]);
}

TEST(Model, AFixedVariableIsAnArray) {
  for_all_scenarios([](const Scenario& scenario) {
    Choices setup(scenario.setup);
    const Threads threads(1 + setup.below(2));
    const auto dtype = static_cast<DType>(setup.below(4));
    const Shape row_shape = std::array<Shape, 4>{{{}, {3}, {3, 2}, {17}}}[setup.below(4)];
    const Tensor start = small_numbers(Shape{setup.below(14)} + row_shape, 1, dtype);
    const VariableStore store(world());
    const Variable whole = partitioned(store, start, setup);
    Optimizer optimizer(store, Sgd{1});
    Numbers array = numbers(start);

    for (const Step& step : scenario.steps) {
      Choices choices(step.choices);
      const std::vector<Variable> shards = whole.shards();
      const Variable variable = choices.below(3) < 2 ? whole : shards[choices.below(shards.size())];
      double* first = array.data() + variable.offset() * row_shape.size();
      const RowModel model(dtype, [&](Index id) { return first + id * row_shape.size(); });
      const Tensor rows =
          ids_below(variable.shape()[0], step).cast(choices.below(2) == 0 ? DType::int64 : DType::int32);
      const std::size_t op = choices.below(kScatters.size() + 6);
      if (op < kScatters.size()) {
        model.scatter(variable, rows, op, step.choices);
      } else if (op < kScatters.size() + 2) {
        assign(variable, model, first, choices, step.choices);
      } else if (op < kScatters.size() + 4) {
        model.train(variable, rows, optimizer, step.choices);
      } else if (op == kScatters.size() + 4 && row_shape.rank() > 0) {
        batch_update(variable, model, first, step.choices);
      } else {
        model.require_rows(variable.sparse_read(share_of(rows)), share_of(rows));
      }
      require(world(), numbers(whole.to_tensor()) == array, "the whole");
    }
  });
}

DynamicOptions dynamic_options(Choices& setup) {
  DynamicOptions options{.initializer = counting_from_key()};
  options.dtype = setup.below(2) == 0 ? DType::float32 : DType::float64;
  options.key_type = setup.below(2) == 0 ? DType::int64 : DType::int32;
  if (setup.below(3) == 2) options.owner = setup.below(world().size());
  if (setup.below(2) == 1) options.storage = {"hybrid", 1 + 100 * setup.below(10)};
  return options;
}

void require_lookup(const DynamicVariable& variable, const Contents& map, const Tensor& keys) {
  Numbers values;
  std::vector<bool> exists;
  for (const Index key : keys.cast(DType::int64).to_vector<Index>()) {
    exists.push_back(map.contains(key));
    std::ranges::copy(exists.back() ? map.at(key) : Numbers(variable.dim()), std::back_inserter(values));
  }
  const DynamicVariable::Found found = variable.lookup(keys);
  const Var inferred = embedding_lookup(variable, keys);
  require(world(),
          found.exists == exists && numbers(found.values) == values && numbers(inferred.value()) == values,
          "a lookup in inference mode");
}

TEST(Model, ADynamicVariableIsAMap) {
  for_all_scenarios([](const Scenario& scenario) {
    Choices setup(scenario.setup);
    const Threads threads(1 + setup.below(2));
    const VariableStore store(world());
    const Index dim = std::array{1, 4, 17}[setup.below(3)];
    const DynamicVariable variable = store.dynamic_variable("table", dim, dynamic_options(setup));
    Optimizer optimizer(store, Sgd{1});
    Contents map;
    const RowModel model(variable.dtype(), [&](Index key) {
      const auto [row, is_new] = map.try_emplace(key, dim);
      if (is_new) std::iota(row->second.begin(), row->second.end(), key % 7);
      return row->second.data();
    });

    for (const Step& step : scenario.steps) {
      Choices choices(step.choices);
      const Tensor wide = (Var(ids_below(60, step)) - 30).value(), keys = wide.cast(variable.key_type());
      const std::size_t op = choices.below(kScatters.size() + 7);
      if (op < kScatters.size()) {
        model.scatter(variable, keys, op, step.choices);
      } else if (op < kScatters.size() + 2) {
        model.train(variable, keys, optimizer, step.choices);
      } else if (op < kScatters.size() + 4) {
        variable.erase(share_of(keys));
        for (const Index key : wide.span<Index>()) map.erase(key);
      } else if (op == kScatters.size() + 4 && choices.below(2) == 0) {
        variable.clear();
        map.clear();
      } else {
        store.set_mode(Mode::inference);
        require_lookup(variable, map, share_of(keys));
        store.set_mode(Mode::training);
      }
      const Index size = variable.size();
      require(world(), contents_of(variable) == map && size == std::ssize(map), "the contents");
    }
  });
}

}  // namespace
}  // namespace shardgrad::test
