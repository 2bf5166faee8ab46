// estoc for any C++20 compiler; link estoc::estoc.
#pragma once

#include <estoc/arch/emulated/options.hpp>
#include <estoc/host/conv.hpp>
#include <estoc/host/conv2d.hpp>
#include <estoc/host/gemm.hpp>
#include <estoc/host/quantize.hpp>
