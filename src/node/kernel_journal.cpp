#include "node/kernel_journal.hpp"

#include <utility>

#include "core/json.hpp"
#include "node/kernel_cursor.hpp"

namespace shakedown::node {
namespace {

using cursor::take;

// No kernel message is this long.
constexpr std::size_t kMaxFieldBytes = 8192;
constexpr std::size_t kSizeBytes = 8;

std::string* field_of(JournalEntry& entry, std::string_view name) {
  if (name == "MESSAGE") return &entry.message;
  if (name == "SYSLOG_IDENTIFIER") return &entry.identifier;
  if (name == "_TRANSPORT") return &entry.transport;
  if (name == "SYSLOG_FACILITY") return &entry.facility;
  if (name == "_HOSTNAME") return &entry.host;
  return name == "__REALTIME_TIMESTAMP" ? &entry.time : nullptr;
}

// Text that is not UTF-8 comes as a list of bytes.
std::string text_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  std::string bytes;
  for (const Json& byte : value.is_array() ? value : Json::array()) {
    if (byte.is_number_unsigned()) bytes += static_cast<char>(byte.get<unsigned>());
  }
  return bytes;
}

// journalctl's own layout is `"NAME" : VALUE,` and jq's is `"NAME": VALUE,`.
void take_json_field(std::string_view line, JournalEntry& entry) {
  if (!take(line, "\"")) return;
  std::string* field = field_of(entry, line.substr(0, line.find('"')));
  if (field == nullptr || line.find(':') == std::string_view::npos) return;
  line = cursor::without_blanks(line.substr(line.find(':') + 1));
  if (line.ends_with(',')) line.remove_suffix(1);
  if (line.size() < 2 || !line.starts_with('"')) return;
  const bool is_plain = line.find('\\') == std::string_view::npos;
  *field = is_plain ? std::string(line.substr(1, line.size() - 2)) : text_of(Json::parse(line, nullptr, false));
}

bool is_verbose_heading(std::string_view line) {
  return !line.starts_with(' ') && contains(line, " [s=") && contains(line, ";i=");
}

}  // namespace

std::optional<LogLine> JournalEntry::kernel_line() {
  if (transport != "kernel") return std::nullopt;
  const bool from_user_space = !facility.empty() && facility != "0";
  // The journal takes the first word of a write to /dev/kmsg for its sender's name.
  if (from_user_space && !identifier.empty()) message = std::exchange(identifier, "") + ": " + message;
  return LogLine{.message = message, .node = host, .time = time, .from_user_space = from_user_space};
}

std::optional<JournalEntry> parse_journal_json(std::string_view text) {
  take(text, "\x1e");
  take(text, "data: ");
  if (!text.starts_with("{\"") && !text.starts_with("{ \"")) return std::nullopt;
  const auto keep_flat = [](int depth, Json::parse_event_t, Json&) { return depth <= 2; };
  const Json object = Json::parse(text, keep_flat, false);
  if (!object.is_object() || !object.contains("MESSAGE")) return std::nullopt;
  JournalEntry entry;
  for (const auto& item : object.items()) {
    if (std::string* field = field_of(entry, item.key())) *field = text_of(item.value());
  }
  return entry;
}

std::optional<JournalReader> JournalReader::for_log(std::string_view head) {
  constexpr std::size_t kHeadBytes = 4096;
  for (const std::string& line : split_lines(head.substr(0, kHeadBytes))) {
    if (line.starts_with("__CURSOR=")) return JournalReader(Form::kExport);
    if (line == "{") return JournalReader(Form::kPrettyJson);
    if (is_verbose_heading(line) && line.ends_with(']') && contains(head, "\n    _TRANSPORT=")) {
      return JournalReader(Form::kVerbose);
    }
    // A title may come first, but a line of a log settles it.
    if (const LogLine logged = unwrap_line(line); !logged.time.empty()) break;
  }
  return std::nullopt;
}

JournalEntry* JournalReader::take_line(std::string_view line) {
  if (in_binary_) {
    take_binary(line);
    return nullptr;
  }
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (form_ == Form::kPrettyJson) {
    if (line.starts_with('}')) return finish();
    take_json_field(cursor::without_blanks(line), entry_);
  } else if (form_ == Form::kExport) {
    if (line.empty()) return finish();
    take_field(line);
  } else if (is_verbose_heading(line)) {
    JournalEntry* ended = finish();
    entry_.time = line.substr(0, line.find(" [s="));
    return ended;
  } else if (take(line, "    ")) {
    if (!line.starts_with(' ')) {
      take_field(line);
    } else if (field_ == "MESSAGE" && entry_.message.size() < kMaxFieldBytes) {
      entry_.message.append("\n").append(cursor::without_blanks(line));
    }
  }
  return nullptr;
}

JournalEntry* JournalReader::finish() {
  std::swap(finished_, entry_);
  for (std::string* field :
       {&entry_.message, &entry_.identifier, &entry_.transport, &entry_.facility, &entry_.host, &entry_.time}) {
    field->clear();
  }
  return &finished_;
}

void JournalReader::take_field(std::string_view line) {
  const std::size_t equals = line.find('=');
  field_ = line.substr(0, equals);
  if (equals == std::string_view::npos) {
    in_binary_ = form_ == Form::kExport && !contains(line, " ");
    binary_.clear();
    binary_bytes_ = 0;
  } else if (std::string* field = field_of(entry_, field_)) {
    *field = line.substr(equals + 1, kMaxFieldBytes);
  }
}

// The size is honoured, or a user's message could hold what looks like a whole entry from the kernel.
void JournalReader::take_binary(std::string_view line) {
  if (binary_.size() < kMaxFieldBytes) binary_.append(line.substr(0, kMaxFieldBytes)).append("\n");
  binary_bytes_ += line.size() + 1;
  if (binary_.size() <= kSizeBytes) return;
  std::uint64_t size = 0;
  for (std::size_t index = kSizeBytes; index-- > 0;) size = size << 8U | static_cast<unsigned char>(binary_[index]);
  if (binary_bytes_ - kSizeBytes <= size) return;
  in_binary_ = false;
  if (std::string* field = field_of(entry_, field_)) *field = binary_.substr(kSizeBytes, size);
}

}  // namespace shakedown::node
