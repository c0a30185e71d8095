// What goes around a plain convolution to make it a transposed one: see rewriting.py. Its output channel
// (m * STRIDE_H + r) * STRIDE_W + s is the phase (r, s) of channel m. These kernels only move elements, as `Bits`.
#include "dependent_launch.cuh"

namespace phases {

// The rows, or the columns. The plain convolution has `Taps` taps and `Places` outputs.
template <int Outputs, int Filter, int Stride, int Dilation, int Taps, int Places, int Skipped>
struct Axis {
  static constexpr unsigned outputs = Outputs, filter = Filter, stride = Stride, taps = Taps, places = Places, skipped = Skipped;

  // The tap of w behind a tap of one phase. There is none if it is `filter` or more.
  static __device__ unsigned source(unsigned phase, unsigned tap) {
    const unsigned flipped = Taps - 1 - tap, offset = flipped * Stride + phase;
    return Stride == 1 ? flipped : offset % Dilation ? Filter : offset / Dilation;
  }
};

// From w[C][outputs][K_H][K_W] to filters[M * phases][inputs][taps][taps]. Both counts are those of one group.
template <class Bits, class Rows, class Columns>
__global__ void arrange(void* filters, void* biases, const void* w, const void* bias, unsigned outputs, unsigned inputs,
                        size_t count) {
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x, pair = i / (Rows::taps * Columns::taps);
  if (i >= count) return;
  const unsigned channel = pair / inputs, m = channel / (Rows::stride * Columns::stride);
  const size_t c = m / outputs * inputs + pair % inputs;
  const unsigned p = Rows::source(channel / Columns::stride % Rows::stride, i / Columns::taps % Rows::taps);
  const unsigned q = Columns::source(channel % Columns::stride, i % Columns::taps);
  const Bits* filter = static_cast<const Bits*>(w) + (c * outputs + m % outputs) * Rows::filter * Columns::filter;
  static_cast<Bits*>(filters)[i] = p < Rows::filter && q < Columns::filter ? filter[p * Columns::filter + q] : 0;
  if (i % (inputs * Rows::taps * Columns::taps) == 0) static_cast<Bits*>(biases)[channel] = static_cast<const Bits*>(bias)[m];
}

template <unsigned Channels, unsigned Height, unsigned Width, bool ChannelsLast>
struct Element {
  size_t image;
  unsigned channel, row, column;

  static __device__ Element at(size_t i) {
    const size_t pixel = ChannelsLast ? i / Channels : i;
    const unsigned channel = (ChannelsLast ? i : i / Width / Height) % Channels;
    return {i / Width / Height / Channels, channel, unsigned(pixel / Width % Height), unsigned(pixel % Width)};
  }

  __device__ size_t index() const {
    return ChannelsLast ? ((image * Height + row) * Width + column) * Channels + channel
                        : ((image * Channels + channel) * Height + row) * Width + column;
  }

  // Steps on to the next in memory, with no division.
  __device__ void advance() {
    if (ChannelsLast && ++channel < Channels) return;
    if (ChannelsLast) channel = 0;
    if (++column < Width) return;
    if (column = 0; ++row < Height) return;
    if (row = 0; !ChannelsLast && ++channel < Channels) return;
    channel = 0, ++image;
  }
};

template <class Rows, class Columns, int Channels, bool ChannelsLast>
struct Layer {
  using Output = Element<Channels, Rows::outputs, Columns::outputs, ChannelsLast>;
  using Place = Element<Channels * Rows::stride * Columns::stride, Rows::places, Columns::places, ChannelsLast>;

  static __device__ Place place_of(Output at) {
    const unsigned row = at.row + Rows::skipped, column = at.column + Columns::skipped;
    const unsigned channel = (at.channel * Rows::stride + row % Rows::stride) * Columns::stride + column % Columns::stride;
    return {at.image, channel, row / Rows::stride, column / Columns::stride};
  }

  // It may lie outside y.
  static __device__ Output output_of(Place at) {
    return {at.image, at.channel / Columns::stride / Rows::stride,
            at.row * Rows::stride + at.channel / Columns::stride % Rows::stride - Rows::skipped,
            at.column * Columns::stride + at.channel % Columns::stride - Columns::skipped};
  }
};

// A thread gathers 16 bytes of y.
template <class Bits, class Rows, class Columns, int Channels, bool ChannelsLast>
__global__ void interleave(void* __restrict__ y, const void* __restrict__ places, size_t count) {
  await_previous_kernel();
  using Shape = Layer<Rows, Columns, Channels, ChannelsLast>;
  constexpr int run = 16 / sizeof(Bits);
  const size_t first = (size_t(blockIdx.x) * blockDim.x + threadIdx.x) * run;
  auto output = Shape::Output::at(first);
  const auto next = [&] {
    const Bits value = static_cast<const Bits*>(places)[Shape::place_of(output).index()];
    output.advance();
    return value;
  };
  if (first + run > count) {
    for (size_t i = first; i < count; ++i) static_cast<Bits*>(y)[i] = next();
    return;
  }
  struct alignas(16) { Bits at[run]; } values;
#pragma unroll
  for (Bits& value : values.at) value = next();
  static_cast<decltype(values)*>(y)[first / run] = values;
}

// The way back, for the residual.
template <class Bits, class Rows, class Columns, int Channels, bool ChannelsLast>
__global__ void separate(void* __restrict__ places, const void* __restrict__ residual, size_t count) {
  await_previous_kernel();
  using Shape = Layer<Rows, Columns, Channels, ChannelsLast>;
  const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= count) return;
  const auto output = Shape::output_of(Shape::Place::at(i));
  const bool exists = output.row < Rows::outputs && output.column < Columns::outputs;
  static_cast<Bits*>(places)[i] = exists ? static_cast<const Bits*>(residual)[output.index()] : 0;
}

}  // namespace phases
