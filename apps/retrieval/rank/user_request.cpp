#include "shardgrad/apps/retrieval/rank/user_request.h"

namespace shardgrad::retrieval {
namespace {

void add_ids(RequestRows& rows, const std::string& column, const std::vector<std::string>& ids) {
  rows.size = std::max<Index>(1, std::ssize(ids));
  if (ids.empty()) return;
  std::vector<RequestRows::Value>& values = rows.columns.emplace_back(RequestRows::Column{column}).values;
  for (const std::string& id : ids) values.push_back(rows.text(id));
}

RequestRows rows_of_user(const Recommender& model, RequestRows rows, const std::string& user,
                         const std::vector<std::string>& items) {
  const TrainConfig::Columns& names = model.trained().columns;
  for (const RequestRows::Column& column : rows.columns) {
    if (is_one_of(column.name, {*names.user, *names.item}))
      fail<InputError>("the context cannot have column {}, which holds the model's users or items",
                       quote(column.name));
  }
  rows.add_shared(*names.user, rows.text(user));
  add_ids(rows, *names.item, items);
  return rows;
}

Dataset dataset_of(RequestRows& rows, const char* name) {
  rows.place_of = [=](Index row) { return fmt::format("{}[{}]", name, row); };
  return rows.columns.empty() ? Dataset()
                              : Dataset().opened_as(std::make_shared<RequestSource>(rows, "the request"));
}

}  // namespace

RequestRows rows_for(const Recommender& model, const UserRequest& request,
                     const std::vector<std::string>& items) {
  return rows_of_user(model, request.context, request.user, items);
}

UserList recommend_to(Recommender& model, const UserRequest& request) {
  // A row without a user would be passed over, so a guest gets an id that no log has.
  constexpr const char* kGuest = "\x01guest";
  UserList list;
  if (request.items && request.items->empty()) return list;
  NumberText buffer;
  const bool is_guest = plain_id(trim(request.user), model.card().user_spelling, false, buffer).empty();
  // A model without histories asks for the column of items, even if that is empty.
  RequestRows input = rows_of_user(
                  model, request.context, is_guest ? kGuest : request.user,
                  is_guest && request.history.empty() ? std::vector<std::string>(1) : request.history),
              allowed, excluded;
  std::erase_if(input.columns, [&](const RequestRows::Column& column) {
    return same_name(column.name, model.trained().columns.time.value_or("")) && column.values[0].is_empty();
  });
  const std::string& item = *model.trained().columns.item;
  if (request.items) add_ids(allowed, item, *request.items);
  add_ids(excluded, item, request.exclude);
  list.coverage = model.recommend(
      {.top = request.top, .is_request = true},
      {dataset_of(input, request.history.empty() ? "user" : "history"), dataset_of(allowed, "items"),
       dataset_of(excluded, "exclude")},
      [&](const ListEntry& entry) {
        list.items.push_back({std::string(entry.item), std::string(entry.source), entry.score});
      });
  if (is_guest) list.coverage.subjects = list.coverage.unknown = 0;
  return list;
}

}  // namespace shardgrad::retrieval
