// Everything for checking a kernel from the host, under nvcc, HIP or the emulator.
#pragma once

#include <estoc/host/compare.hpp>
#include <estoc/host/fill.hpp>
#include <estoc/host/host_tensor.hpp>
#include <estoc/host/print.hpp>
#include <estoc/host/reference.hpp>
