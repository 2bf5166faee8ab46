#include "plan/tuning/table.hpp"

#include <atomic>
#include <iterator>

#include "support/environment.hpp"

namespace estoc::detail {
namespace {

constexpr int version = 1;
constexpr const char* empty_table =
    "estoc tuning 1\n"
    "# Written by `estoc tune`. Under each card: a problem -> its fastest config. Any such line may be deleted.\n"
    "\n"
    "end\n";

std::atomic<u64> tables_made = 0;

template <class... Parts> [[noreturn]] void raise_damaged(const Parts&... cause) {
  raise<ArgumentError>("is damaged: ", cause..., "; fix it, or delete it and run `estoc tune` again");
}

Words split(const std::string& line) {
  std::istringstream words(line);
  return {std::istream_iterator<std::string>(words), {}};
}

std::string joined(const Words& words) {
  std::string line;
  for (const std::string& word : words) line.append(line.empty() ? "" : " ").append(word);
  return line;
}

// The order of a problem's fields does not matter.
std::string key_of(Words problem) {
  std::sort(problem.begin() + 1, problem.end());
  return joined(problem);
}

bool is_plain(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](char letter) { return letter > ' ' && letter <= '~'; });
}

bool is_field(std::string_view word) {
  const std::size_t equals = word.find('=');
  return equals != word.npos && is_plain(word.substr(0, equals)) && is_plain(word.substr(equals + 1));
}

void check_version(const Words& words) {
  int found = 0;
  if (words.size() != 3 || words[0] != "estoc" || words[1] != "tuning" || !parse_integer(words[2], found) || found < 1)
    raise_damaged("its first line is not 'estoc tuning' and a version");
  if (found > version)
    raise<ArgumentError>("has version ", found, ", but this estoc reads up to version ", version,
                         "; upgrade estoc, or give this one another ESTOC_CACHE_DIR");
}

}  // namespace

TuningTable::TuningTable() : TuningTable(empty_table) {}

TuningTable::TuningTable(std::string_view contents) : identity_(++tables_made) {
  if (constexpr std::string_view byte_order_mark = "\xef\xbb\xbf"; contents.starts_with(byte_order_mark))
    contents.remove_prefix(byte_order_mark.size());
  std::istringstream stream{std::string(contents)};
  for (std::string line; std::getline(stream, line);) lines_.push_back(line);
  if (lines_.empty()) raise_damaged("it is empty");
  check_version(split(lines_[0]));

  Section* section = nullptr;
  for (std::size_t line = 1; line < lines_.size(); ++line) {
    const Words words = split(lines_[line].substr(0, lines_[line].find('#')));
    if (words.empty()) continue;
    if (end_line_ != 0) raise_damaged("line ", line + 1, " comes after the line 'end'");
    if (const std::string joined_text = joined(words); joined_text == "end") {
      end_line_ = line;
    } else if (joined_text.starts_with('[') && joined_text.ends_with(']')) {
      section = &sections_[joined_text.substr(1, joined_text.size() - 2)];
      section->last_line = line;
    } else if (section == nullptr) {
      raise_damaged("line ", line + 1, " is not a [card], which must come first");
    } else {
      read_entry(*section, words, line);
    }
  }
  if (end_line_ == 0) raise_damaged("its last line is not 'end', so it was cut short");
}

void TuningTable::read_entry(Section& section, const Words& words, std::size_t line) {
  const auto arrow = std::ranges::find(words, "->");
  if (arrow == words.begin() || words.end() - arrow < 2 || !is_plain(words[0]) ||
      !std::all_of(words.begin() + 1, arrow, is_field) || !std::all_of(arrow + 1, words.end(), is_field))
    raise_damaged("line ", line + 1, " is not 'OPERATION NAME=VALUE ... -> NAME=VALUE ...'");
  const auto [entry, is_new] =
      section.entries.try_emplace(key_of({words.begin(), arrow}), parse_config({arrow + 1, words.end()}), line);
  if (!is_new) raise_damaged("line ", line + 1, " repeats the problem of line ", entry->second.line + 1);
  section.last_line = line;
}

const TuningTable::Entry* TuningTable::find(const std::string& model, const Request& request) const {
  const auto section = sections_.find(model);
  if (section == sections_.end()) return nullptr;
  const auto entry = section->second.entries.find(key_of(words_of(request)));
  return entry != section->second.entries.end() ? &entry->second : nullptr;
}

std::string TuningTable::text_with(const std::string& model, const Request& request,
                                   const std::optional<Config>& config, std::string_view note) const {
  std::vector<std::string> lines = lines_;
  const auto at = [&](std::size_t line) { return lines.begin() + std::ptrdiff_t(line); };
  const Entry* const old = find(model, request);
  if (config) {
    const Words fields = words_of(*config);
    if (fields.empty() || parse_config(fields) != config)
      raise<ArgumentError>("the config '", joined(fields), "' cannot be stored as it is; only a complete one can");
    const std::string entry = text(joined(words_of(request)), " -> ", joined(fields), "  # ", note);
    if (old != nullptr)
      lines[old->line] = entry;
    else if (const auto section = sections_.find(model); section != sections_.end())
      lines.insert(at(section->second.last_line + 1), entry);
    else
      lines.insert(at(end_line_), {'[' + model + ']', entry, ""});
  } else if (old != nullptr) {
    lines.erase(at(old->line));
  }
  std::string joined_text;
  for (const std::string& line : lines) joined_text += line + '\n';
  return joined_text;
}

}  // namespace estoc::detail
