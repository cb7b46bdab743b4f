#include "node/text_blocks.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"

namespace shakedown::node {
namespace {

using std::literals::string_view_literals::operator""sv;

// Small enough to stay in the processor's cache between the read and the search.
constexpr std::size_t kBlockBytes = std::size_t{128} << 10;
constexpr std::size_t kMagicBytes = 16;
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

struct Packing {
  std::string_view magic;
  std::string_view what;
  std::string_view reader;
};

constexpr auto kPackings = std::to_array<Packing>({
    {"\x1f\x8b", "compressed with gzip", "zcat FILE"},
    {"\xfd\x37zXZ", "compressed with xz", "xzcat FILE"},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", "zstdcat FILE"},
    {"BZh", "compressed with bzip2", "bzcat FILE"},
    {"\x04\x22\x4d\x18", "compressed with lz4", "lz4cat FILE"},
    {"PK\x03\x04", "a zip archive", "unzip -p FILE"},
    {"LPKSHHRH", "a binary journal", "journalctl --file FILE -o json"},
});

// Turns the bytes of a file into plain text, in place.
class Decoder {
 public:
  Decoder(std::string_view head, const std::string& name) {
    for (const Packing& packing : kPackings) {
      if (!head.starts_with(packing.magic)) continue;
      throw InputError(fmt::format("{} is {}. Use: {} | shakedown scan", name, packing.what, packing.reader));
    }
    if (head.starts_with("\xff\xfe\0\0"sv) || head.starts_with("\0\0\xfe\xff"sv)) {
      throw InputError(name + " is UTF-32. Save it as UTF-8");
    }
    const auto zeros_from = [&](std::size_t first) {
      return head.size() >= 4 && head[first] == 0 && head[first + 2] == 0 && head[1 - first] != 0;
    };
    big_endian_ = head.starts_with("\xfe\xff") || zeros_from(0);
    utf16_ = big_endian_ || head.starts_with("\xff\xfe") || zeros_from(1);
    cr_ends_lines_ =
        head.find('\n') == std::string_view::npos && contains(head.substr(0, head.size() - 1), "\r") && !utf16_;
    // A crash leaves runs of zeros in a real log, and the journal's export form has a few other bytes.
    const auto controls = std::ranges::count_if(head, [](char byte) { return byte > 0 && byte < '\b'; });
    if (!utf16_ && controls * 64 > std::ssize(head) + 512) throw InputError(name + " is not a text file");
  }

  /// Returns the new size.
  std::size_t decode(std::span<char> bytes) {
    if (utf16_) bytes = bytes.first(narrow(bytes));
    if (cr_ends_lines_) std::ranges::replace(bytes, '\r', '\n');
    return bytes.size();
  }

 private:
  // What matters in a kernel's message is ASCII, so any other character becomes '?'.
  std::size_t narrow(std::span<char> bytes) {
    std::size_t size = 0;
    for (const char byte : bytes) {
      const unsigned value = static_cast<unsigned char>(byte);
      if (!std::exchange(has_half_, !has_half_)) {
        half_ = value;
        continue;
      }
      const unsigned unit = big_endian_ ? half_ << 8U | value : value << 8U | half_;
      if (unit != 0xfeff) bytes[size++] = unit < 0x80 ? static_cast<char>(unit) : '?';
    }
    return size;
  }

  bool utf16_ = false;
  bool big_endian_ = false;
  bool cr_ends_lines_ = false;
  bool has_half_ = false;
  unsigned half_ = 0;
};

// Removes a terminal's "ESC [ 1;31 m" and "ESC [ K", and makes a web page's no-break spaces plain, in place.
std::string_view tidied(std::span<char> lines) {
  const std::string_view text(lines.data(), lines.size());
  std::size_t size = std::min(text.find('\x1b'), text.find(kNoBreakSpace));
  if (size == std::string_view::npos) return text;
  for (std::size_t at = size; at < text.size(); ++at) {
    if (text.substr(at).starts_with("\x1b[")) {
      const std::size_t end = text.find_first_not_of("0123456789;:", at + 2);
      if (text[end] == 'm' || text[end] == 'K') {
        at = end;
        continue;
      }
    }
    const bool is_space = text.substr(at).starts_with(kNoBreakSpace);
    lines[size++] = is_space ? ' ' : text[at];
    if (is_space) ++at;
  }
  return text.substr(0, size);
}

// Reads until it has `least` bytes or the file ends.
std::size_t read_some(const FileDescriptor& file, const std::string& name, std::span<char> room, std::size_t least) {
  std::size_t size = 0;
  while (size < least) {
    const ssize_t got = ::read(file.get(), room.data() + size, room.size() - size);
    if (got == 0) break;
    // The last two are how /dev/kmsg tells of an overrun and of its end.
    if (got < 0 && (errno == EINTR || errno == EPIPE)) continue;
    if (got < 0 && errno == EAGAIN) break;
    if (got < 0) throw InputError(fmt::format("cannot read {}: {}", name, errno_text(errno)));
    size += static_cast<std::size_t>(got);
  }
  return size;
}

}  // namespace

void read_text_blocks(const FileDescriptor& file, const std::string& name,
                      const std::function<void(std::string_view)>& visit) {
  // Room for the start of a line, a block, and a newline that the file lacks.
  std::vector<char> storage(2 * kBlockBytes + 1);
  const std::span<char> buffer(storage);
  std::size_t got = read_some(file, name, buffer.first(kBlockBytes), kMagicBytes);
  Decoder decoder({buffer.data(), got}, name);
  if (std::string_view(buffer.data(), got).starts_with("\xef\xbb\xbf")) {
    got -= 3;
    std::memmove(buffer.data(), buffer.data() + 3, got);
  }
  // The journal's export form states the sizes of some fields, so every byte must stay.
  const bool is_exact = std::string_view(buffer.data(), got).starts_with("__CURSOR=");
  const auto give = [&](std::size_t size) {
    visit(is_exact ? std::string_view(buffer.data(), size) : tidied(buffer.first(size)));
  };
  std::size_t held = 0;
  for (; got > 0; got = read_some(file, name, buffer.subspan(held, kBlockBytes), 1)) {
    const std::size_t size = held + decoder.decode(buffer.subspan(held, got));
    const std::size_t newline = std::string_view(buffer.data() + held, size - held).rfind('\n');
    const std::size_t whole = newline == std::string_view::npos ? 0 : held + newline + 1;
    if (whole > 0) give(whole);
    held = std::min(size - whole, kBlockBytes);
    std::memmove(buffer.data(), buffer.data() + whole, held);
  }
  buffer[held] = '\n';
  if (held > 0) give(held + 1);
}

}  // namespace shakedown::node
