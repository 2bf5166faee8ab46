// What a launch line is rewritten to for the emulator, whose compiler cannot parse one.
#pragma once

#include <estoc_compat/base.hpp>

namespace estoc::test {

template <class Call, class... Arguments> void call_kernel(Arguments... arguments) { Call{}(arguments...); }

// The kernel is called by a lambda, so that overloads, deduction and default arguments work as in the launch line.
template <class Call> auto emulated_launch(Call /*call*/, dim3 grid, dim3 block) {
  return [=]<class... Arguments>(Arguments... arguments) {
    launch<call_kernel<Call, Arguments...>>({.grid = grid, .block = block}, arguments...);
  };
}

}  // namespace estoc::test
