// The tuned configs that `estoc tune` has stored, in the text format that docs/tuning.md describes.
#pragma once

#include <map>

#include "plan/tuning/words.hpp"

namespace estoc::detail {

class TuningTable {
 public:
  struct Entry {
    std::optional<Config> config;  // none if this release does not know all of its words
    std::size_t line;
  };
  // The entries of one GPU model.
  struct Section {
    std::map<std::string, Entry> entries;  // by their problems
    std::size_t last_line;
  };

  TuningTable();
  // Throws an ArgumentError whose message follows the file's name, with the cause and the remedy.
  explicit TuningTable(std::string_view contents);

  [[nodiscard]] u64 identity() const { return identity_; }  // unique, except among copies
  [[nodiscard]] const std::map<std::string, Section>& sections() const { return sections_; }
  [[nodiscard]] const Entry* find(const std::string& model, const Request& request) const;

  // The text with this config, or with none for the problem. Every other line stays as it is, understood or not.
  [[nodiscard]] std::string text_with(const std::string& model, const Request& request,
                                      const std::optional<Config>& config, std::string_view note) const;

 private:
  static void read_entry(Section& section, const Words& words, std::size_t line);

  u64 identity_;
  std::vector<std::string> lines_;
  std::size_t end_line_ = 0;
  std::map<std::string, Section> sections_;
};

// The tuned configs that a plan may use.
struct Tuning {
  const TuningTable* table = nullptr;
  std::string_view gpu_name{};
};

}  // namespace estoc::detail
