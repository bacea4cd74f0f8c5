// Compiled where CMake finds no libparquet.
#include "shardgrad/core/error.h"
#include "shardgrad/io/sources/packed/parquet.h"

namespace shardgrad::detail {
namespace {

constexpr std::string_view kGetParquet =
    "`scripts/quickstart.sh --conda` makes a build that has it, without root";

}  // namespace

std::shared_ptr<const Source> open_parquet(const Communicator& /*world*/,
                                           const std::vector<std::string>& paths,
                                           const ReadHints& /*hints*/) {
  fail<InputError>(
      "{} is Parquet, and this build lacks Apache Arrow's libparquet; {}. Or read it with "
      "pandas.read_parquet, and train on the frame or write it as CSV",
      paths.front(), kGetParquet);
}

std::unique_ptr<ParquetWriter> make_parquet_writer(const std::vector<ParquetWriter::Copied>& /*copied*/,
                                                   const std::vector<std::string>& /*float_names*/,
                                                   Index /*last_texts*/,
                                                   std::function<void(std::string_view)> /*sink*/) {
  fail<InputError>("writing Parquet needs Apache Arrow's libparquet, which this build lacks; {}",
                   kGetParquet);
}

}  // namespace shardgrad::detail
