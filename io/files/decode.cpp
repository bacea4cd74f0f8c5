#include "shardgrad/io/files/decode.h"

#include <iconv.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <cerrno>
#include <cstring>
#include <functional>

#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;
using Sink = std::function<void(std::string_view)>;

constexpr Index kPieceBytes = Index{128} << 10;
constexpr Index kSniffedBytes = Index{64} << 10;

bool is_gzip(std::string_view head) { return head.starts_with("\x1F\x8B"); }
// The second is a skippable frame, with which parallel compressors start.
bool is_zstd(std::string_view head) {
  return head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("\x50\x2A\x4D\x18");
}

// The name of the encoding, or null for one that is read as it is.
const char* wide_encoding(std::string_view head) {
  if (head.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (head.starts_with("\xFE\xFF")) return "UTF-16BE";
  if (head.size() < 8) return nullptr;
  const auto zeros_at = [&](std::size_t first) {
    for (std::size_t i = 0; i < 8; ++i) {
      if ((head[i] == 0) != (i % 2 == first)) return false;
    }
    return true;
  };
  return zeros_at(1) ? "UTF-16LE" : zeros_at(0) ? "UTF-16BE" : nullptr;
}

bool has_bare_returns(std::string_view head) {
  const std::size_t first = head.find('\r');
  return first != std::string_view::npos && first + 1 < head.size() &&
         std::ranges::count(head, '\r') > 4 * std::ranges::count(head, '\n');
}

void for_each_piece(const File& file, const Sink& sink) {
  for (Index offset = 0; offset < file.size(); offset += kPieceBytes)
    sink(file.read_text(offset, kPieceBytes));
}

void inflate_gzip(const File& file, const std::string& path, const Sink& sink) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string out(kPieceBytes, '\0');
  bool ended = false;
  for_each_piece(file, [&](std::string_view piece) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(piece.data()));
    stream.avail_in = piece.size();
    while (stream.avail_in > 0 || (!ended && stream.avail_out == 0)) {
      if (ended) inflateReset(&stream);  // files may be joined end to end
      stream.next_out = reinterpret_cast<Bytef*>(out.data());
      stream.avail_out = out.size();
      const int status = inflate(&stream, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
        fail<InputError>("{}: damaged gzip data: {}", path,
                         stream.msg == nullptr ? "no reason given" : stream.msg);
      }
      ended = status == Z_STREAM_END;
      sink({out.data(), out.size() - stream.avail_out});
    }
  });
  if (!ended) fail<InputError>("{}: the gzip data is cut short", path);
}

void inflate_zstd(const File& file, const std::string& path, const Sink& sink) {
  const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> stream(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_DCtx_setParameter(stream.get(), ZSTD_d_windowLogMax, 31);  // for `zstd --long`
  std::string out(kPieceBytes, '\0');
  std::size_t pending = 0;
  for_each_piece(file, [&](std::string_view piece) {
    ZSTD_inBuffer input{piece.data(), piece.size(), 0};
    for (bool full = false; input.pos < input.size || (full && pending != 0);) {
      ZSTD_outBuffer output{out.data(), out.size(), 0};
      pending = ZSTD_decompressStream(stream.get(), &output, &input);
      if (ZSTD_isError(pending) != 0)
        fail<InputError>("{}: damaged zstd data: {}", path, ZSTD_getErrorName(pending));
      full = output.pos == output.size;
      sink({out.data(), output.pos});
    }
  });
  if (pending != 0) fail<InputError>("{}: the zstd data is cut short", path);
}

// Writes a stream as UTF-8 with line feeds. Its first bytes decide what must change.
class TextWriter {
 public:
  TextWriter(const File& target, std::string path, Content content)
      : target_(&target), path_(std::move(path)), content_(content) {}

  void add(std::string_view piece) {
    waiting_ += piece;
    if (std::ssize(waiting_) >= kSniffedBytes) flush();
  }

  void finish() {
    flush();
    if (!waiting_.empty()) fail<InputError>("{}: the file ends within a UTF-16 character", path_);
  }

 private:
  void flush() {
    const bool first = written_ == 0 && content_ == Content::text;
    if (const char* encoding = first ? wide_encoding(waiting_) : nullptr)
      converter_.reset(iconv_open("UTF-8", encoding));
    std::string text = converter_ ? convert() : std::exchange(waiting_, {});
    if (first) bare_returns_ = has_bare_returns(text);
    if (bare_returns_) std::ranges::replace(text, '\r', '\n');
    target_->write(written_, text);
    written_ += std::ssize(text);
  }

  std::string convert() {
    std::string text(2 * waiting_.size(), '\0');
    char *in = waiting_.data(), *out = text.data();
    std::size_t in_left = waiting_.size(), out_left = text.size();
    if (iconv(converter_.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1) &&
        errno != EINVAL) {
      fail<InputError>("{}: the file starts as UTF-16, but does not go on so; save it as UTF-8", path_);
    }
    waiting_.erase(0, waiting_.size() - in_left);
    text.resize(text.size() - out_left);
    return text;
  }

  const File* target_;
  std::string path_;
  Content content_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string waiting_;
  Index written_ = 0;
  bool bare_returns_ = false;
};

void decode(const File& file, const std::string& path, Content content, const File& target) {
  TextWriter writer(target, path, content);
  const Sink sink = [&](std::string_view piece) { writer.add(piece); };
  const std::string head = file.read_text(0, 4);
  if (is_gzip(head)) {
    inflate_gzip(file, path, sink);
  } else if (is_zstd(head)) {
    inflate_zstd(file, path, sink);
  } else {
    for_each_piece(file, sink);
  }
  writer.finish();
}

bool needs_decoding(const File& file, Content content) {
  const std::string head = file.read_text(0, kSniffedBytes);
  return is_gzip(head) || is_zstd(head) ||
         (content == Content::text && (wide_encoding(head) != nullptr || has_bare_returns(head)));
}

// One scratch file that all ranks of a node have open. Its name is gone before anything is written to it.
File shared_scratch(const Communicator& world, const Communicator& node) {
  std::string name = scratch_folder() / "shardgrad-XXXXXX";
  world.together([&] {
    if (node.rank() != 0) return;
    const int descriptor = mkstemp(name.data());
    if (descriptor < 0)
      fail<InputError>("cannot make a scratch file in {}: {}; set TMPDIR", scratch_folder().string(),
                       std::strerror(errno));
    close(descriptor);
  });
  name = node.broadcast(name);
  File file;
  world.together([&] { file = File::open_writable(name); });
  if (node.rank() == 0) unlink(name.c_str());
  return file;
}

}  // namespace

std::vector<File> open_decoded(const Communicator& communicator, const std::vector<std::string>& paths,
                               Content content) {
  // Every file stays open, and the usual soft limit is only 1024.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  std::vector<File> files;
  std::vector<Index> packed;
  communicator.together([&] {
    for (const std::string& path : paths) {
      std::error_code ignored;
      if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
        fail<InputError>("{} is not a regular file; a pipe cannot be read twice, so write the data to a file",
                         path);
      }
      packed.push_back(needs_decoding(files.emplace_back(File::open(path)), content) ? 1 : 0);
    }
  });
  communicator.sum(packed);
  if (std::ranges::all_of(packed, [](Index ranks) { return ranks == 0; })) return files;

  const Communicator node = communicator.node();
  std::vector<std::pair<std::size_t, File>> originals;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (packed[i] > 0) originals.emplace_back(i, std::exchange(files[i], shared_scratch(communicator, node)));
  }
  communicator.together([&] {
    for (std::size_t n = node.rank(); n < originals.size(); n += node.size()) {
      decode(originals[n].second, paths[originals[n].first], content, files[originals[n].first]);
    }
  });
  return files;
}

}  // namespace shardgrad::detail
