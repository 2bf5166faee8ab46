// The convolution templates for images of two axes.
#pragma once

#include <estoc/op/conv.hpp>

namespace estoc {

// A dense array, channels last: (N, H, W, C), or a filter's (K, R, S, C / groups).
template <class T> struct Images {
  T* data;
  i64 count, height, width, channels;

  [[nodiscard]] Tensor tensor() const { return ChannelsLast(data, count, height, width, channels).tensor(); }
};
template <class T> Images(T*, i64, i64, i64, i64) -> Images<T>;

namespace detail {

template <class T> ChannelsLast<T, 2> channels_last_of(const Images<T>& images) {
  return {images.data, images.count, images.height, images.width, images.channels};
}

}  // namespace detail

// The templates of conv.hpp, with the same padding on both sides.
template <Config config, Math math = Math::exact, class X, class W, class Y, class Epilogue = Identity>
void conv2d(const Images<X>& x, const Images<W>& w, const Images<Y>& y, const ConvGeometry& geometry = {},
            const Epilogue& epilogue = {}, void* stream = nullptr) {
  conv<config, math>(detail::channels_last_of(x), detail::channels_last_of(w), detail::channels_last_of(y),
                     detail::parameters_of(geometry), epilogue, stream);
}

template <Config config, Math math = Math::exact, class Y, class W, class X, class Epilogue = Identity>
void conv2d_dgrad(const Images<Y>& dy, const Images<W>& w, const Images<X>& dx, const ConvGeometry& geometry = {},
                  const Epilogue& epilogue = {}, void* stream = nullptr) {
  conv_dgrad<config, math>(detail::channels_last_of(dy), detail::channels_last_of(w), detail::channels_last_of(dx),
                           detail::parameters_of(geometry), epilogue, stream);
}

template <Config config, Math math = Math::exact, class Y, class X, class W, class Epilogue = Identity>
void conv2d_wgrad(const Images<Y>& dy, const Images<X>& x, const Images<W>& dw, const ConvGeometry& geometry = {},
                  const Epilogue& epilogue = {}, void* stream = nullptr) {
  conv_wgrad<config, math>(detail::channels_last_of(dy), detail::channels_last_of(x), detail::channels_last_of(dw),
                           detail::parameters_of(geometry), epilogue, stream);
}

}  // namespace estoc
