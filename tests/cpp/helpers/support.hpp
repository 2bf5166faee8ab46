#pragma once

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include <estoc/core/error.hpp>
#include <estoc/core/number.hpp>

namespace estoc::test {

// Small integers, so that every sum is exact in every type and any order.
template <class T> std::vector<T> random_integers(std::size_t count, unsigned seed, int largest = 4) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = T(float(int(random() % (2 * largest + 1)) - largest));
  return values;
}

template <class T> std::vector<T> random_bits(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = T(random());
  return values;
}

// Passes if `action` throws a Kind whose message holds all of `phrases`.
template <class Kind, class Action>
testing::AssertionResult throws(Action action, std::initializer_list<const char*> phrases) {
  try {
    action();
  } catch (const Kind& error) {
    for (const char* phrase : phrases)
      if (std::string_view(error.what()).find(phrase) == std::string_view::npos)
        return testing::AssertionFailure() << "the message lacks '" << phrase << "': " << error.what();
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace estoc::test
