#include "shardgrad/apps/serve/http.h"

// Asio 1.74 needs this header first, and to be told that Clang has standard coroutines.
#include <utility>
#define BOOST_ASIO_HAS_CO_AWAIT 1
#define BOOST_ASIO_HAS_STD_COROUTINE 1

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <thread>

namespace shardgrad::serve {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using namespace std::chrono_literals;

constexpr std::size_t kReadBytes = 64 << 10;
// Small bodies never wait for large ones, which together may take as much memory as so many of the largest.
constexpr Index kSmallBodyBytes = 128 << 10, kLargestBodiesAtOnce = 8;

// A part of a total, for as long as it lives.
class Share {
 public:
  explicit Share(std::atomic<Index>& total, Index amount = 0) : total_(&total) { set(amount); }
  Share(Share&& other) noexcept : total_(other.total_), amount_(std::exchange(other.amount_, 0)) {}
  ~Share() { set(0); }

  /// Returns the total.
  Index set(Index amount) { return *total_ += amount - std::exchange(amount_, amount); }

 private:
  std::atomic<Index>* total_;
  Index amount_ = 0;
};

}  // namespace

class HttpServer::State {
 public:
  State(const std::string& host, int port, int threads, const Limits& limits, Handler handler)
      : limits_(limits),
        handler_(std::move(handler)),
        acceptor_(asio::make_strand(io_),
                  tcp::resolver(io_).resolve(host, std::to_string(port)).begin()->endpoint()) {
    url = fmt::format(acceptor_.local_endpoint().address().is_v6() ? fmt::runtime("http://[{}]:{}")
                                                                   : fmt::runtime("http://{}:{}"),
                      acceptor_.local_endpoint().address().to_string(), acceptor_.local_endpoint().port());
    asio::co_spawn(acceptor_.get_executor(), accept_all(), asio::detached);
    for (int i = 0; i < threads; ++i) threads_.emplace_back(&State::work, this);
  }

  ~State() {
    is_stopping_ = true;
    asio::post(acceptor_.get_executor(), [this] { acceptor_.close(); });
    // A request counts from the turn in which its first bytes are read, which may be just ahead.
    for (int quiet = 0; quiet < 10; quiet = requests_ > 0 ? 0 : quiet + 1) std::this_thread::sleep_for(10ms);
    io_.stop();
    for (std::thread& thread : threads_) thread.join();
  }

  std::string url;

 private:
  using Parser = http::request_parser<http::dynamic_body>;  // which takes memory only for what has come

  void work() {
    for (const auto running = asio::make_work_guard(io_); !io_.stopped();) {
      try {
        io_.run();
      } catch (const std::bad_alloc&) {
        continue;  // that connection is lost
      }
    }
  }

  awaitable<void> accept_all() {
    asio::steady_timer pause(acceptor_.get_executor());
    while (acceptor_.is_open()) {
      try {
        tcp::socket socket(asio::make_strand(io_));
        co_await acceptor_.async_accept(socket, use_awaitable);
        // Even a refusal holds a connection for a moment.
        if (refused_ >= limits_.connections && connections_ >= limits_.connections) continue;
        const bool is_refused = connections_ >= limits_.connections;
        const auto strand = socket.get_executor();
        asio::co_spawn(
            strand, converse(std::move(socket), Share(is_refused ? refused_ : connections_, 1), is_refused),
            asio::detached);
        continue;
      } catch (const std::exception&) {
        pause.expires_after(10ms);  // for want of descriptors or memory, which others will give back
      }
      co_await pause.async_wait(use_awaitable);
    }
  }

  // A time-out or a vanished client ends it by an exception.
  awaitable<void> converse(tcp::socket socket, Share /*counted*/, bool is_refused) {
    socket.set_option(tcp::no_delay(true));
    beast::tcp_stream stream(std::move(socket));
    beast::flat_buffer buffer(2 * kReadBytes);
    const auto idle = std::chrono::duration_cast<std::chrono::nanoseconds>(
        std::chrono::duration<double>(limits_.idle_seconds));
    for (bool goes_on = true; goes_on;) {
      stream.expires_after(idle);
      if (buffer.size() == 0 && !is_refused)
        buffer.commit(co_await stream.async_read_some(buffer.prepare(kReadBytes), use_awaitable));
      Share in_flight(requests_, 1), memory(large_bytes_);
      stream.expires_after(idle);
      http::response<http::string_body> response;
      {
        HttpRequest request;
        try {
          if (is_refused)
            throw HttpError(503,
                            fmt::format("the server has its limit of {} connections", limits_.connections));
          co_await read(stream, buffer, memory, request, response);
        } catch (const HttpError& refusal) {
          request.refusal = refusal;
        }
        answer(request, memory, response);
      }
      goes_on = response.keep_alive();
      stream.expires_after(idle);
      co_await http::async_write(stream, response, use_awaitable);
    }
    // Closing with bytes unread would reset the connection, and the client would lose the answer.
    stream.socket().shutdown(tcp::socket::shutdown_send);
    stream.expires_after(2s);
    for (buffer.clear();;) co_await stream.async_read_some(buffer.prepare(kReadBytes), use_awaitable);
  }

  // Gives `response` the request's version and its wish to stay connected.
  awaitable<void> read(beast::tcp_stream& stream, beast::flat_buffer& buffer, Share& memory,
                       HttpRequest& request, http::response<http::string_body>& response) {
    Parser parser;
    parser.header_limit(kMostHeaderBytes);
    parser.body_limit(limits_.body_bytes);
    beast::error_code error;
    co_await http::async_read_header(stream, buffer, parser, asio::redirect_error(use_awaitable, error));
    const Parser::value_type& message = parser.get();
    request.method = std::string(message.method_string());
    request.target = std::string(message.target());
    if (const auto encoding = message[http::field::content_encoding];
        !encoding.empty() && encoding != "identity")
      throw HttpError(415, "the body must not be compressed");
    if (!error && beast::iequals(message[http::field::expect], "100-continue")) {
      const http::response<http::empty_body> go_on(http::status::continue_, message.version());
      co_await http::async_write(stream, go_on, use_awaitable);
    }
    parser.eager(true);
    while (!error && !parser.is_done()) {
      co_await http::async_read_some(stream, buffer, parser, asio::redirect_error(use_awaitable, error));
      hold(memory, message.body().size());
    }
    if (error == http::error::body_limit)
      throw HttpError(413, fmt::format("the body is larger than the limit of {} bytes", limits_.body_bytes));
    if (error == http::error::header_limit)
      throw HttpError(431, fmt::format("the header is larger than the limit of {} bytes", kMostHeaderBytes));
    if (error && error.category() != make_error_code(http::error::bad_method).category())
      throw beast::system_error(error);
    if (error) throw HttpError(400, "this is not a whole HTTP request: " + error.message());
    request.body = beast::buffers_to_string(message.body().data());
    response.version(message.version());
    response.keep_alive(message.keep_alive());
  }

  void hold(Share& memory, std::size_t bytes) const {
    if (std::cmp_less_equal(bytes, kSmallBodyBytes)) return void(memory.set(0));
    const Index others = memory.set(static_cast<Index>(bytes)) - static_cast<Index>(bytes);
    if (others < kLargestBodiesAtOnce * limits_.body_bytes) return;
    memory.set(0);
    throw HttpError(503, "the server holds too many large bodies at once; try again");
  }

  void answer(HttpRequest& request, Share& memory, http::response<http::string_body>& response) const {
    HttpResponse made = handler_(request);
    try {
      hold(memory, made.body.size());
    } catch (const HttpError& refusal) {
      request.refusal = refusal;
      made = handler_(request);
    }
    response.result(made.status);
    response.set(http::field::content_type, made.content_type);
    response.set("X-Content-Type-Options", "nosniff");
    response.content_length(made.body.size());
    if (request.method != "HEAD") response.body() = std::move(made.body);
    if (request.refusal || is_stopping_) response.keep_alive(false);
  }

  Limits limits_;
  Handler handler_;
  // Before `io_`, whose end ends the conversations.
  std::atomic<Index> connections_ = 0, refused_ = 0, requests_ = 0, large_bytes_ = 0;
  std::atomic<bool> is_stopping_ = false;
  asio::io_context io_;
  tcp::acceptor acceptor_;
  std::vector<std::thread> threads_;
};

HttpServer::HttpServer(const std::string& host, int port, int threads, const Limits& limits,
                       Handler handler) try
    : state_(std::make_unique<State>(host, port, threads, limits, std::move(handler))) {
} catch (const beast::system_error& error) {
  fail<InputError>("cannot listen on port {} of {}: {}", port, host, error.code().message());
}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const { return state_->url; }

}  // namespace shardgrad::serve
