// A program's arguments: flags as --key or --key=value, and the others.
#pragma once

#include <algorithm>
#include <estoc_compat/base.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace cutlass {

struct CommandLine {
  std::vector<std::string> keys, values, args;

  CommandLine(int count, const char* const* words) {
    for (int i = 1; i < count; ++i) {
      const std::string word = words[i];
      const std::size_t equals = std::min(word.find('='), word.size());
      if (word.starts_with("--")) {
        keys.push_back(word.substr(2, equals - 2));
        values.push_back(word.substr(std::min(equals + 1, word.size())));
      } else {
        args.push_back(word);
      }
    }
  }

  [[nodiscard]] bool check_cmd_line_flag(const char* key) const { return value_of(key) != nullptr; }
  [[nodiscard]] int num_naked_args() const { return int(args.size()); }
  [[nodiscard]] int parsed_argc() const { return int(keys.size()); }

  template <class T> void get_cmd_line_argument(std::size_t index, T& value) const {
    if (index < args.size()) std::istringstream(args[index]) >> value;
  }
  // Without the flag, the value stays as it is.
  template <class T> void get_cmd_line_argument(const char* key, T& value) const {
    if (const std::string* text = value_of(key)) std::istringstream(*text) >> value;
  }
  template <class T>
  void get_cmd_line_argument(const char* key, T& value, const std::type_identity_t<T>& absent) const {
    value = absent;
    get_cmd_line_argument(key, value);
  }
  void get_cmd_line_argument(const char* key, bool& value, bool absent) const {
    const std::string* text = value_of(key);
    value = text == nullptr ? absent : *text != "0" && *text != "false";
  }
  void get_cmd_line_argument(const char* key, bool& value) const { get_cmd_line_argument(key, value, value); }

  template <class T> void get_cmd_line_arguments(const char* key, std::vector<T>& list, char separator = ',') const {
    if (const std::string* text = value_of(key)) {
      list.clear();
      separate_string(*text, list, separator);
    }
  }

  // These two append to the list.
  template <class T> static void separate_string(const std::string& text, std::vector<T>& list, char separator = ',') {
    std::vector<std::string> parts;
    tokenize(parts, text, separator);
    for (const std::string& part : parts) std::istringstream(part) >> list.emplace_back();
  }
  static void tokenize(std::vector<std::string>& list, const std::string& text, char separator = ',') {
    std::istringstream parts(text);
    for (std::string part; std::getline(parts, part, separator);) list.push_back(part);
  }

 private:
  // The last one, if the flag is repeated.
  [[nodiscard]] const std::string* value_of(const char* key) const {
    const auto found = std::find(keys.rbegin(), keys.rend(), key);
    return found == keys.rend() ? nullptr : &values[keys.rend() - found - 1];
  }
};

}  // namespace cutlass
