#pragma once

#include <type_traits>
#include <utility>

namespace shardgrad {

template <class T>
struct Default {
  T value;
};
template <class T>
Default(T) -> Default<T>;

/// A setting that always has a value, and knows whether anyone chose it. One that is left alone takes the
/// value of the run that is being resumed, and otherwise its default.
///
///     Defaulted<Index> dim = Default{16};
///     dim = 8;  // *dim is 8, and dim.is_set()
template <class T>
class Defaulted {
 public:
  using value_type = T;

  Defaulted() = default;
  template <class U>
  Defaulted(Default<U> fallback) : value_(std::move(fallback.value)) {}
  template <class U = T>
    requires std::is_convertible_v<U, T>
  Defaulted(U&& chosen) : value_(std::forward<U>(chosen)), is_set_(true) {}
  template <class U = T>
    requires std::is_convertible_v<U, T>
  Defaulted& operator=(U&& chosen) {
    value_ = std::forward<U>(chosen);
    is_set_ = true;
    return *this;
  }

  bool is_set() const { return is_set_; }
  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  T value_{};
  bool is_set_ = false;
};

}  // namespace shardgrad
