#include "shardgrad/io/files/decode.h"

#include <iconv.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <cerrno>
#include <cstring>
#include <functional>

#include "shardgrad/core/base/stop.h"
#include "shardgrad/core/base/strings.h"
#include "shardgrad/core/error.h"

namespace shardgrad::detail {
namespace {

using namespace std::string_view_literals;
using Sink = std::function<void(std::string_view)>;

constexpr Index kPieceBytes = Index{128} << 10;
constexpr Index kHeadBytesToDecode = Index{64} << 10;

// Also true of zlib's format, which Hadoop writes. Its first bytes could be text, so the name must say so.
bool is_gzip(std::string_view head, const std::string& path) {
  return head.starts_with("\x1F\x8B") || (path.ends_with(".deflate") && head.starts_with('\x78'));
}

// A zstd file may start with a skippable frame, of which there are sixteen kinds.
bool is_zstd(std::string_view head) {
  return head.starts_with("\x28\xB5\x2F\xFD") ||
         (head.size() >= 4 && (head[0] & 0xF0) == 0x50 && head.substr(1, 3) == "\x2A\x4D\x18");
}

// The encoding that a byte-order mark names, or null for text that is read as it is.
const char* marked_encoding(std::string_view head) {
  if (head.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
  if (head.starts_with("\xFF\xFE")) return "UTF-16LE";
  return head.starts_with("\xFE\xFF") ? "UTF-16BE" : nullptr;
}

// Carriage returns end the lines of a text in which no line feed does, as in Excel's "CSV (Macintosh)". That
// has line feeds only in quoted cells and at its very end.
bool ends_lines_with_returns(std::string_view head) {
  bool is_quoted = false, has_return = false;
  for (const char c : head.substr(0, head.find_last_not_of("\r\n"))) {
    if (c == '"') is_quoted = !is_quoted;
    if (c == '\n' && !is_quoted) return false;
    has_return = has_return || (c == '\r' && !is_quoted);
  }
  return has_return;
}

void for_each_piece(const File& file, const Sink& sink) {
  for (Index offset = 0; offset < file.size(); offset += kPieceBytes)
    sink(file.read_text(offset, kPieceBytes));
}

// zlib's gzread would not do: it cannot read Hadoop's files, and takes a damaged later member for the end.
void inflate_gzip(const File& file, const std::string& path, const Sink& sink) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 32) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string out(kPieceBytes, '\0');
  bool ended = false;
  for_each_piece(file, [&](std::string_view piece) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(piece.data()));
    stream.avail_in = piece.size();
    while (stream.avail_in > 0 || (!ended && stream.avail_out == 0)) {
      // Another member may follow, or zeros that pad the file.
      if (ended && *stream.next_in == 0) {
        ++stream.next_in;
        --stream.avail_in;
        continue;
      }
      if (ended) inflateReset(&stream);
      stream.next_out = reinterpret_cast<Bytef*>(out.data());
      stream.avail_out = out.size();
      const int status = inflate(&stream, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        fail<InputError>("{}: damaged gzip data: {}", path, stream.msg ? stream.msg : zError(status));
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
  TextWriter(const File& target, Index start, std::string path, Content content)
      : target_(&target), start_(start), path_(std::move(path)), content_(content) {}

  Index written() const { return written_; }

  void add(std::string_view piece) {
    check_stop();
    waiting_ += piece;
    if (std::ssize(waiting_) >= kHeadBytesToDecode) flush();
  }

  void finish() {
    flush();
    if (!waiting_.empty()) fail<InputError>("{}: the file ends within a UTF-16 character", path_);
  }

 private:
  void flush() {
    const bool first = written_ == 0 && content_ == Content::text;
    if (const char* encoding = first ? marked_encoding(waiting_) : nullptr)
      converter_.reset(iconv_open("UTF-8", encoding));
    std::string text = converter_ ? convert() : std::exchange(waiting_, {});
    if (first) replaces_returns_ = ends_lines_with_returns(text);
    if (replaces_returns_) std::ranges::replace(text, '\r', '\n');
    try {
      target_->write(start_ + written_, text);
    } catch (const Error& error) {
      fail<InputError>("{} cannot be unpacked: {}; set TMPDIR to a folder with room for its plain text",
                       path_, error.what());
    }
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
  Index start_;
  std::string path_;
  Content content_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string waiting_;
  Index written_ = 0;
  bool replaces_returns_ = false;
};

// Writes to `target` from `start` on, and returns how many bytes.
Index decode(const File& file, const std::string& path, Content content, const File& target, Index start) {
  TextWriter writer(target, start, path, content);
  const Sink sink = [&](std::string_view piece) { writer.add(piece); };
  const std::string head = file.read_text(0, 4);
  if (is_gzip(head, path)) {
    inflate_gzip(file, path, sink);
  } else if (is_zstd(head)) {
    inflate_zstd(file, path, sink);
  } else {
    for_each_piece(file, sink);
  }
  writer.finish();
  return writer.written();
}

bool needs_decoding(const File& file, const std::string& path, Content content) {
  const std::string head = file.read_text(0, kHeadBytesToDecode);
  return is_gzip(head, path) || is_zstd(head) ||
         (content == Content::text && (marked_encoding(head) != nullptr || ends_lines_with_returns(head)));
}

// The ranks of a node take turns, and each writes its files end to end.
void unpack(const Communicator& world, const std::vector<InputFile*>& packed, Content content) {
  const Communicator node = world.node();
  const std::vector<File> scratch = shared_scratch_files(world, node);
  std::vector<Index> sizes(packed.size());
  world.together([&] {
    Index start = 0;
    for (std::size_t i = node.rank(); i < packed.size(); i += node.size()) {
      sizes[i] = decode(packed[i]->open(), packed[i]->path(), content, scratch[node.rank()], start);
      start += sizes[i];
      if (packed[i]->current_stamp() != packed[i]->first_stamp()) packed[i]->fail_changed();
    }
  });
  node.sum(sizes);
  std::vector<Index> starts(node.size());
  for (std::size_t i = 0; i < packed.size(); ++i) {
    const std::size_t writer = i % node.size();
    *packed[i] = InputFile(packed[i]->path(), scratch[writer].window(starts[writer], sizes[i]));
    starts[writer] += sizes[i];
  }
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  std::error_code absent;
  if (std::filesystem::exists(path_, absent) && !std::filesystem::is_regular_file(path_, absent))
    fail<InputError>("{} is not a regular file; a pipe cannot be read twice, so write the data to a file",
                     path_);
  first_ = File::open(path_).stamp();
}

File InputFile::open() const {
  if (kept_) return kept_;
  const File file = File::open(path_);
  if (file.stamp().inode != first_.inode) fail_changed();
  return file.window(0, first_.size);
}

void InputFile::fail_changed() const {
  fail<InputError>("{} has changed while it was being read; work on a copy that nothing writes to", path_);
}

Index most_files_kept_open() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<Index>(std::min<rlim_t>(limit.rlim_cur, 1 << 20) / 4);
}

std::vector<File> shared_scratch_files(const Communicator& world, const Communicator& node) {
  std::string name = scratch_folder() / "shardgrad-XXXXXX";
  std::vector<File> files;
  // Unlinks the name however this function ends.
  std::unique_ptr<const char, int (*)(const char*)> made(nullptr, unlink);
  world.together([&] {
    const int descriptor = mkstemp(name.data());
    if (descriptor < 0)
      fail<InputError>("cannot make a scratch file in {}: {}; set TMPDIR", scratch_folder().string(),
                       std::strerror(errno));
    close(descriptor);
    made.reset(name.c_str());
  });
  const std::vector<std::vector<char>> names = node.all_gather(std::vector(name.begin(), name.end()));
  world.together([&] {
    for (const std::vector<char>& each : names)
      files.push_back(File::open_writable(std::string(each.begin(), each.end())));
  });
  return files;
}

std::vector<InputFile> open_decoded(const Communicator& communicator, const std::vector<std::string>& paths,
                                    Content content) {
  std::vector<InputFile> files;
  std::vector<Index> is_packed;
  communicator.together([&] {
    Index spare_descriptors = most_files_kept_open();
    for (const std::string& path : paths) {
      check_stop();
      InputFile& file = files.emplace_back(path);
      is_packed.push_back(needs_decoding(file.open(), path, content) ? 1 : 0);
      if (is_packed.back() == 1 || spare_descriptors == 0) continue;
      file.keep_open();
      --spare_descriptors;
    }
  });
  communicator.sum(is_packed);
  std::vector<InputFile*> packed;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (is_packed[i] > 0) packed.push_back(&files[i]);
  }
  if (!packed.empty()) unpack(communicator, packed, content);
  return files;
}

}  // namespace shardgrad::detail
