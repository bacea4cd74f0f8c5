#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace shardgrad {

/// Every failure that Shardgrad reports. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A mistake in flags or files, which the person running the program can fix. Programs exit with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// One step needs more rows than a table may hold.
class TableFull : public InputError {
 public:
  using InputError::InputError;
};

/// A folder has too little room for what is about to be written.
class NoRoom : public InputError {
 public:
  using InputError::InputError;
};

/// A file of a checkpoint is missing, short, altered or from another checkpoint. The message names it.
class DamagedCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

template <class E = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace shardgrad
