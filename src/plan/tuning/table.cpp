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

template <class... Parts> [[noreturn]] void raise_damage(const Parts&... cause) {
  raise<ArgumentError>("is damaged: ", cause..., "; mend it, or delete it and run `estoc tune` again");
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
    raise_damage("its first line is not 'estoc tuning' and a version");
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
  if (lines_.empty()) raise_damage("it is empty");
  check_version(split(lines_[0]));

  Card* card = nullptr;
  for (std::size_t line = 1; line < lines_.size(); ++line) {
    const Words words = split(lines_[line].substr(0, lines_[line].find('#')));
    if (words.empty()) continue;
    if (end_line_ != 0) raise_damage("line ", line + 1, " comes after the line 'end'");
    if (const std::string whole = joined(words); whole == "end") {
      end_line_ = line;
    } else if (whole.starts_with('[') && whole.ends_with(']')) {
      card = &cards_[whole.substr(1, whole.size() - 2)];
      card->last_line = line;
    } else if (card == nullptr) {
      raise_damage("line ", line + 1, " is not a [card], which must come first");
    } else {
      read_winner(*card, words, line);
    }
  }
  if (end_line_ == 0) raise_damage("its last line is not 'end', so it was cut short");
}

void TuningTable::read_winner(Card& card, const Words& words, std::size_t line) {
  const auto arrow = std::ranges::find(words, "->");
  if (arrow == words.begin() || words.end() - arrow < 2 || !is_plain(words[0]) ||
      !std::all_of(words.begin() + 1, arrow, is_field) || !std::all_of(arrow + 1, words.end(), is_field))
    raise_damage("line ", line + 1, " is not 'OPERATION NAME=VALUE ... -> NAME=VALUE ...'");
  const auto [winner, is_new] =
      card.winners.try_emplace(key_of({words.begin(), arrow}), config_in({arrow + 1, words.end()}), line);
  if (!is_new) raise_damage("line ", line + 1, " repeats the problem of line ", winner->second.line + 1);
  card.last_line = line;
}

const TuningTable::Winner* TuningTable::find(const std::string& card, const Request& request) const {
  const auto section = cards_.find(card);
  if (section == cards_.end()) return nullptr;
  const auto winner = section->second.winners.find(key_of(words_of(request)));
  return winner != section->second.winners.end() ? &winner->second : nullptr;
}

std::string TuningTable::text_with(const std::string& card, const Request& request, const std::optional<Config>& config,
                                   std::string_view note) const {
  std::vector<std::string> lines = lines_;
  const auto at = [&](std::size_t line) { return lines.begin() + std::ptrdiff_t(line); };
  const Winner* const old = find(card, request);
  if (config) {
    const Words fields = words_of(*config);
    if (fields.empty() || config_in(fields) != config)
      raise<ArgumentError>("the config '", joined(fields), "' cannot be stored whole; only a complete one can");
    const std::string entry = text(joined(words_of(request)), " -> ", joined(fields), "  # ", note);
    if (old != nullptr)
      lines[old->line] = entry;
    else if (const auto section = cards_.find(card); section != cards_.end())
      lines.insert(at(section->second.last_line + 1), entry);
    else
      lines.insert(at(end_line_), {'[' + card + ']', entry, ""});
  } else if (old != nullptr) {
    lines.erase(at(old->line));
  }
  std::string whole;
  for (const std::string& line : lines) whole += line + '\n';
  return whole;
}

}  // namespace estoc::detail
