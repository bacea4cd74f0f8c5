// TensorFlow's answers, which tests/reference/make_reference.py wrote.

#include <fstream>
#include <nlohmann/json.hpp>

#include "dist/tables.h"
#include "shardgrad/optim/optimizer.h"

namespace shardgrad::test {
namespace {

using Json = nlohmann::json;

constexpr double kTolerance = 1e-5;

void for_each_case(const std::string& group, std::size_t count,
                   const std::function<void(const Json&)>& check) {
  static const Json reference = Json::parse(std::ifstream(kept_file("reference/tensorflow.json")));
  EXPECT_EQ(reference.at(group).size(), count);
  for (std::size_t i = 0; i < count; ++i) {
    SCOPED_TRACE(fmt::format("{} case {}", group, i));
    check(reference.at(group).at(i));
  }
}

void append_numbers(const Json& nested, Numbers& values) {
  if (!nested.is_array()) return values.push_back(nested.get<double>());
  for (const Json& inner : nested) append_numbers(inner, values);
}

Numbers flat(const Json& nested) {
  Numbers values;
  append_numbers(nested, values);
  return values;
}

Tensor tensor(const Json& nested, DType dtype = DType::float32) {
  Shape shape;
  for (const Json* level = &nested; level->is_array(); level = &level->at(0))
    shape = shape + Shape{std::ssize(*level)};
  return floats(shape, flat(nested), dtype);
}

std::vector<Index> integers(const Json& nested) {
  return Tensor::of(flat(nested)).cast(DType::int64).to_vector<Index>();
}

std::optional<double> optional(const Json& one, const std::string& key) {
  return one.contains(key) && !one.at(key).is_null() ? std::optional(one.at(key).get<double>())
                                                     : std::nullopt;
}

void expect_table(const AnyVariable& table, const Json& expected) {
  expect_near(table.sparse_read(first_ids(std::ssize(expected))), tensor(expected), kTolerance);
}

TEST(TensorFlow, Partitioners) {
  for_each_case("partitioners", 48, [](const Json& one) {
    const auto setting = [&](const std::string& key) { return one.value<Index>(key, INT64_MAX); };
    const auto name = one.at("partitioner").get<std::string>();
    const Partitioner partitioner = name == "fixed" ? fixed_shards(setting("num_shards"))
                                    : name == "min_size"
                                        ? min_size_shards(setting("min_shard_bytes"), setting("max_shards"))
                                        : max_size_shards(setting("max_shard_bytes"), setting("max_shards"));
    const Shape shape(integers(one.at("shape")));
    const DType dtype = parse_dtype(one.at("dtype").get<std::string>());
    EXPECT_EQ(partitioner(shape, dtype).at(0), setting("shards"));
    if (shape[0] > 1000) return;
    const Variable variable =
        VariableStore(world()).variable("", shape, {.dtype = dtype, .partitioner = partitioner});
    EXPECT_EQ(std::ssize(variable.shards()), setting("shards"));
  });
}

TEST(TensorFlow, Scatter) {
  const std::map<std::string, void (AnyVariable::*)(const IndexedSlices&) const> ops{
      {"add", &AnyVariable::scatter_add},      {"sub", &AnyVariable::scatter_sub},
      {"mul", &AnyVariable::scatter_mul},      {"div", &AnyVariable::scatter_div},
      {"min", &AnyVariable::scatter_min},      {"max", &AnyVariable::scatter_max},
      {"update", &AnyVariable::scatter_update}};
  for_each_case("scatter", 7, [&](const Json& one) {
    const auto check = [&](const VariableStore&, const AnyVariable& table) {
      (table.*ops.at(one.at("op").get<std::string>()))(
          share_of({ids(integers(one.at("indices"))), tensor(one.at("values"))}));
      expect_table(table, one.at("result"));
    };
    on_each_kind(tensor(one.at("table")), check);
    const VariableStore store(world());
    check(store, joined(store, tensor(one.at("table")), integers(one.at("shards"))));
  });
}

// Every rank makes the whole lookup. A step of SGD then shows the gradient as the rows' owners got it.
void check_lookup(const Json& one, const std::function<Var(const AnyVariable&)>& lookup) {
  const Tensor start = tensor(one.at("table")), gradient = tensor(one.at("gradient"));
  on_each_kind(start, [&](const VariableStore& store, const AnyVariable& table) {
    Tape tape;
    const Var output = lookup(table);
    expect_near(output.value(), tensor(one.at("output")), kTolerance);
    Optimizer(store, Sgd{1.0 / world().size()}).minimize(tape, output * tensor(one.at("upstream")));
    expect_near(to_dense(gradient_of(tape, table), start.shape()[0]), gradient, kTolerance);
    expect_near(table.sparse_read(first_ids(start.shape()[0])), (Var(start) - gradient).value(), kTolerance);
  });
}

TEST(TensorFlow, EmbeddingLookup) {
  for_each_case("embedding_lookup", 6, [](const Json& one) {
    check_lookup(one, [&](const AnyVariable& table) {
      return embedding_lookup(table, tensor(one.at("ids"), DType::int64),
                              {.max_norm = optional(one, "max_norm")});
    });
  });
}

// A dynamic variable would take a negative id for a key, so it is not given those.
std::pair<Ragged, BagOptions> bags_of(const Json& one, const AnyVariable& table) {
  const bool weighted = !one.at("weights").is_null();
  const Numbers all_weights = weighted ? flat(one.at("weights")) : Numbers();
  std::vector<std::vector<Index>> bags;
  Numbers weights;
  std::size_t entry = 0;
  for (const Json& bag : one.at("bags")) {
    bags.emplace_back();
    for (const Index id : integers(bag)) {
      if (id >= 0 || !table.is_dynamic()) {
        bags.back().push_back(id);
        if (weighted) weights.push_back(all_weights[entry]);
      }
      ++entry;
    }
  }
  const std::map<std::string, Combiner> combiners{
      {"sum", Combiner::sum}, {"mean", Combiner::mean}, {"sqrtn", Combiner::sqrtn}};
  return {Ragged::of(bags),
          {weighted ? floats({-1}, weights) : Tensor(), combiners.at(one.at("combiner").get<std::string>()),
           optional(one, "max_norm")}};
}

TEST(TensorFlow, EmbeddingLookupSparse) {
  for_each_case("embedding_lookup_sparse", 12, [](const Json& one) {
    check_lookup(one, [&](const AnyVariable& table) {
      const auto [bags, options] = bags_of(one, table);
      return embedding_lookup_sparse(table, bags, options);
    });
  });
}

TEST(TensorFlow, SafeEmbeddingLookupSparse) {
  for_each_case("safe_embedding_lookup_sparse", 24, [](const Json& one) {
    check_lookup(one, [&](const AnyVariable& table) {
      const auto [bags, options] = bags_of(one, table);
      return safe_embedding_lookup_sparse(table, bags, options, optional(one, "default_id"));
    });
  });
}

Rule rule_of(const Json& one) {
  const auto setting = [&](const std::string& key) { return one.at(key).get<double>(); };
  const auto name = one.at("optimizer").get<std::string>();
  const double rate = setting("learning_rate");
  if (name == "sgd") return Sgd{rate};
  if (name == "momentum") return Momentum{rate, setting("momentum"), one.at("use_nesterov").get<bool>()};
  if (name == "adagrad") return Adagrad{rate, setting("initial_accumulator_value")};
  if (name == "adam") return Adam{rate, setting("beta1"), setting("beta2"), setting("epsilon")};
  return Ftrl{rate, setting("initial_accumulator_value"), setting("l1_regularization_strength"),
              setting("l2_regularization_strength"), setting("beta")};
}

TEST(TensorFlow, Optimizers) {
  for_each_case("optimizers", 6, [](const Json& one) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      on_each_kind(tensor(one.at("table"), dtype), [&](const VariableStore& store, const AnyVariable& table) {
        Optimizer optimizer(store, rule_of(one));
        for (const Json& step : one.at("steps")) {
          optimizer.apply(
              {{table, share_of({ids(integers(step.at("indices"))), tensor(step.at("values"), dtype)})}});
          expect_table(table, step.at("table"));
        }
      });
    }
  });
}

}  // namespace
}  // namespace shardgrad::test
