// The end of an implicit GEMM: from the threads' sums to y.
#pragma once
#include "partials.cuh"
#include "totals.cuh"

// A quad's first output in the block's tile. Quads are counted in the order of y, so that a warp writes runs of it.
struct Corner {
  unsigned pixel, channel;

  __device__ explicit Corner(unsigned quad) {
    if (PIXEL_QUADS) pixel = quad % ROW_QUADS * 4, channel = quad / ROW_QUADS;
    else if (Y_PLANE > 1) pixel = quad % ROWS, channel = quad / ROWS * 4;
    else pixel = quad / ROW_QUADS, channel = quad % ROW_QUADS * 4;
  }
};

// Every thread calls this, once nothing uses the memory of `partials`.
__device__ inline void write_outputs(const ThreadTile& tile, Partials& partials, Totals& totals, const Work& work, float* y,
                                     const float* residual, int pixels) {
  partials.store(tile);
  const auto sum_of = [&](unsigned quad) {
    const Corner corner(quad);
    return PIXEL_QUADS ? partials.total(corner.channel, corner.pixel) : partials.total(corner.pixel, corner.channel);
  };
  const auto place_of = [&](unsigned quad, int v) {
    const Corner corner(quad);
    const unsigned channel = corner.channel + (PIXEL_QUADS ? 0 : v), m = work.first_channel + channel;
    const unsigned pixel = work.first_pixel + corner.pixel + (PIXEL_QUADS ? v : 0);
    return Place{pixel < pixels && (Y_CHANNELS % BLOCK_CHANNELS == 0 || m < Y_CHANNELS), channel,
                 (pixel / Y_PLANE * Y_CHANNELS + m) * Y_PLANE + pixel % Y_PLANE};
  };
  totals.finish<WRITE>(work, sum_of, place_of, y, residual);
}
