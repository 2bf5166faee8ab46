// Each case of a driver becomes a GoogleTest test of its own, so that the summary counts them.
#pragma once

#include <gtest/gtest.h>

#include <estoc/core/error.hpp>

namespace estoc::test {

template <class Shape> std::string shape_name() { return detail::text(Shape::kM, 'x', Shape::kN, 'x', Shape::kK); }

template <class Body> void add_case(const std::string& suite, const std::string& description, Body body) {
  struct Case : testing::Test {
    explicit Case(Body body) : body(body) {}
    void TestBody() override { body(); }
    Body body;
  };
  const std::string name = detail::text(testing::UnitTest::GetInstance()->total_test_count(), '_', description);
  testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [body]() -> testing::Test* { return new Case(body); });
}

inline int run_cases(int expected, int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const int count = testing::UnitTest::GetInstance()->total_test_count();
  if (count == expected) return RUN_ALL_TESTS();
  std::cerr << "there are " << count << " cases, but should be " << expected << '\n';
  return 1;
}

}  // namespace estoc::test
