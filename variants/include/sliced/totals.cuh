// From a block's sums to outputs. The SPLITS blocks of a cluster deal out their tile, which is TILE_QUADS quads of
// outputs. Each block receives the others' sums of its share, adds them up and applies the epilogue:
//
//   a block's sum --send--> inbox[sender] of the share's owner --add, activate--> y
//
// The order of the additions is fixed, and no partial sum goes to global memory.
#pragma once
#include "epilogue.cuh"
#include "stage.cuh"
#if SPLITS > 1
#include "hopper/cluster.cuh"
#define IN_CLUSTERS __cluster_dims__(SPLITS)
#else
#define IN_CLUSTERS
#endif

constexpr int SHARE = (TILE_QUADS + SPLITS - 1) / SPLITS, TURNS = (SHARE + THREADS - 1) / THREADS;

// This block's part of the layer. Channels change faster than pixels, so blocks that run together read the same pixels.
struct Work {
  const int split = blockIdx.x % SPLITS, channel_tile = blockIdx.x / SPLITS % CHANNEL_TILES;
  const int first_pixel = blockIdx.x / (SPLITS * CHANNEL_TILES) * (BLOCK_PIXELS - IDLE_PIXELS * ACROSS);
  const int first_channel = channel_tile * (BLOCK_CHANNELS - IDLE_CHANNELS * DOWN);
  const int first_step = split * STEPS / SPLITS, end_step = (split + 1) * STEPS / SPLITS;
  const int share = TILE_QUADS % SPLITS ? min(SHARE, TILE_QUADS - split * SHARE) : SHARE;  // the last may be short
};

// Where some of a quad's outputs go.
struct Place {
  bool exists;
  unsigned channel, index;  // in the tile, and in y
};

struct Totals {
  alignas(16) float bias[BLOCK_CHANNELS];
#if SPLITS > 1
  Quad inbox[SPLITS][SHARE];
  Barrier has_arrived;
#endif

  // Every thread calls this, once its first copies are under way.
  __device__ void open(const Work& work, const float* all_bias) {
#pragma unroll
    for (int first = 0; first < BLOCK_CHANNELS && BIAS; first += THREADS)
      if (const int j = first + threadIdx.x; j < BLOCK_CHANNELS)
        copy_async<4>(&bias[j], all_bias + work.first_channel + j, work.first_channel + j < Y_CHANNELS);
#if SPLITS > 1
    if (threadIdx.x == 0) {
      has_arrived.init(1);
      has_arrived.arrive_and_expect(SPLITS * work.share * sizeof(Quad));
      publish_barriers();
    }
    __syncwarp();
    cluster_arrive_relaxed();
#endif
  }

#if SPLITS > 1
  template <class SumOf>
  __device__ void send(const Work& work, SumOf sum_of) {
    cluster_wait();  // for all inboxes to be open, as they have long been
#pragma unroll
    for (int first = 0; first < TILE_QUADS; first += THREADS) {
      const unsigned quad = first + threadIdx.x;
      if (first + THREADS > TILE_QUADS && quad >= TILE_QUADS) break;
      send_to_block(quad / SHARE, reinterpret_cast<float4*>(&inbox[work.split][quad % SHARE]), sum_of(quad).at, has_arrived);
    }
  }

  __device__ void wait() { has_arrived.wait(0); }

  template <class SumOf>
  __device__ Quad total(int quad, SumOf) const {
    Quad sum = inbox[0][quad];
#pragma unroll
    for (int sender = 1; sender < SPLITS; ++sender) sum += inbox[sender][quad];
    return sum;
  }
#else
  template <class SumOf>
  __device__ void send(const Work&, SumOf) {}

  __device__ void wait() {}

  template <class SumOf>
  __device__ Quad total(int quad, SumOf sum_of) const { return sum_of(quad); }
#endif

  // Every thread calls this, once it has stored what `sum_of(quad)` reads. A quad goes to y in aligned pieces of
  // `Width` outputs, and `place_of(quad, v)` says where the piece goes that starts with its v-th.
  template <int Width, class SumOf, class PlaceOf>
  __device__ void finish(const Work& work, SumOf sum_of, PlaceOf place_of, float* y, const float* residual) {
    using Piece = Aligned<float, Width>;
    if (BIAS) wait_for_copies<0>();
    __syncthreads();
    send(work, sum_of);

    constexpr int batch = TURNS < 2 * Width ? TURNS : 2 * Width;  // the residuals of a batch load together, while the sums travel
#pragma unroll 1
    for (unsigned first = 0; first < TURNS; first += batch) {
      const auto quad_of = [&](int turn) { return (first + turn) * THREADS + threadIdx.x % THREADS; };
      Place places[batch][4 / Width];
      Piece residuals[batch][4 / Width] = {};
#pragma unroll
      for (int turn = 0; turn < batch; ++turn)
#pragma unroll
        for (int n = 0; n < 4 / Width; ++n) {
          Place& place = places[turn][n] = place_of(work.split * SHARE + quad_of(turn), n * Width);
          place.exists &= quad_of(turn) < work.share;
          if (RESIDUAL && place.exists) residuals[turn][n] = reinterpret_cast<const Piece&>(residual[place.index]);
        }
      wait();
#pragma unroll
      for (int turn = 0; turn < batch; ++turn) {
        if (quad_of(turn) >= work.share) break;
        const Quad sums = total(quad_of(turn), sum_of);
#pragma unroll
        for (int n = 0; n < 4 / Width; ++n) {
          const Place& place = places[turn][n];
          Piece outputs;
#pragma unroll
          for (int i = 0; i < Width; ++i) {
            float sum = sums.at[n * Width + i];
            if (BIAS) sum += bias[place.channel + (Y_PLANE > 1 ? 0 : i)];
            if (RESIDUAL) sum += residuals[turn][n].at[i];
            outputs.at[i] = activate<ACTIVATION>(sum);
          }
          if (place.exists) reinterpret_cast<Piece&>(y[place.index]) = outputs;
        }
      }
    }
  }
};
