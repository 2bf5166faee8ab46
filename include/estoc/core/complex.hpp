// Complex numbers, for host and device.
#pragma once

#include <estoc/core/base.hpp>

namespace estoc {

// Laid out like std::complex, but aligned to its full size, so that it moves in one access.
template <class T> struct alignas(2 * sizeof(T)) Complex {
  Complex() = default;
  ESTOC_HOST_DEVICE constexpr Complex(T real, T imag = T(0)) : real_(real), imag_(imag) {}
  template <class Other>
  ESTOC_HOST_DEVICE constexpr explicit Complex(Complex<Other> other) : Complex(T(other.real()), T(other.imag())) {}

  [[nodiscard]] ESTOC_HOST_DEVICE constexpr T real() const { return real_; }
  [[nodiscard]] ESTOC_HOST_DEVICE constexpr T imag() const { return imag_; }

  ESTOC_HOST_DEVICE friend constexpr Complex conj(Complex z) { return {z.real_, T(-z.imag_)}; }
  ESTOC_HOST_DEVICE friend constexpr Complex operator-(Complex z) { return {T(-z.real_), T(-z.imag_)}; }
  ESTOC_HOST_DEVICE friend constexpr Complex operator+(Complex x, Complex y) {
    return {T(x.real_ + y.real_), T(x.imag_ + y.imag_)};
  }
  ESTOC_HOST_DEVICE friend constexpr Complex operator-(Complex x, Complex y) { return x + -y; }
  ESTOC_HOST_DEVICE friend constexpr Complex operator*(Complex x, Complex y) {
    return {T(x.real_ * y.real_ - x.imag_ * y.imag_), T(x.real_ * y.imag_ + x.imag_ * y.real_)};
  }
  ESTOC_HOST_DEVICE friend constexpr bool operator==(Complex x, Complex y) {
    return x.real_ == y.real_ && x.imag_ == y.imag_;
  }
  ESTOC_HOST_DEVICE constexpr Complex& operator+=(Complex other) { return *this = *this + other; }
  ESTOC_HOST_DEVICE constexpr Complex& operator-=(Complex other) { return *this = *this - other; }
  ESTOC_HOST_DEVICE constexpr Complex& operator*=(Complex other) { return *this = *this * other; }

 private:
  T real_, imag_;
};

}  // namespace estoc
