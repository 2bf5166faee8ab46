// The winners that `estoc tune` has stored, as the text that docs/tuning.md describes.
#pragma once

#include <map>

#include "plan/tuning/words.hpp"

namespace estoc::detail {

class TuningTable {
 public:
  struct Winner {
    std::optional<Config> config;  // none if this release does not know all of its words
    std::size_t line;
  };
  struct Card {
    std::map<std::string, Winner> winners;  // by their problems
    std::size_t last_line;
  };

  TuningTable();
  // Throws an ArgumentError whose message goes on from the file's name, with the cause and the remedy.
  explicit TuningTable(std::string_view contents);

  [[nodiscard]] u64 identity() const { return identity_; }  // that only its copies share
  [[nodiscard]] const std::map<std::string, Card>& cards() const { return cards_; }
  [[nodiscard]] const Winner* find(const std::string& card, const Request& request) const;

  // The text with this winner, or with none for the problem. Every other line stays as it is, understood or not.
  [[nodiscard]] std::string text_with(const std::string& card, const Request& request,
                                      const std::optional<Config>& config, std::string_view note) const;

 private:
  static void read_winner(Card& card, const Words& words, std::size_t line);

  u64 identity_;
  std::vector<std::string> lines_;
  std::size_t end_line_ = 0;
  std::map<std::string, Card> cards_;
};

// The winners that a plan may use.
struct Tuning {
  const TuningTable* table = nullptr;
  std::string_view card_name{};
};

}  // namespace estoc::detail
