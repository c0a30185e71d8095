// What ECE408's weekly labs use of libwb, which today's compilers no longer build. A wb.h of your own comes first.
#pragma once
#include <assert.h>
#include <cuda_runtime.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>
#line 18 "prelude"  // messages skip a name with no suffix, and show the caller's line

struct wbArg_t {
  std::vector<std::string> inputs;  // -i, with commas between them
  std::string expected;             // -e
};

struct wbImage {
  int width, height, channels;
  float* data;
};
typedef wbImage* wbImage_t;

namespace kernellab {

template <class... Parts> void say(const Parts&... parts) {
  const int in_order[] = {(std::cout << parts, 0)...};
  (void)in_order, std::cout << std::endl;
}

inline std::ifstream opened(const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) say("There is no file ", path, "."), exit(1);
  return file;
}

// The first line has the rows and, for a matrix, the columns.
template <class T> T* read_numbers(const char* path, int* rows, int* columns) {
  std::ifstream file = opened(path);
  std::string sizes;
  std::getline(file, sizes);
  if (sscanf(sizes.c_str(), "%d %d", rows, columns) < 2) *columns = 1;
  T* values = (T*)malloc(sizeof(T) * *rows * *columns);
  double value = 0;
  for (int i = 0; i < *rows * *columns; ++i) file >> value, values[i] = T(value);
  return values;
}

template <class T> bool compare(const T* got, int count, const float* expected, int expected_count, float tolerance) {
  if (count != expected_count) return say("The solution has ", count, " elements, and not ", expected_count, "."), false;
  for (int i = 0; i < count; ++i)
    if (!(fabs(got[i] - expected[i]) <= tolerance * fmax(1, fabs(expected[i]))))
      return say("The solution did not match the expected results at element ", i, ". Expecting ", expected[i], " but got ", got[i], "."), false;
  return say("Solution is correct"), true;
}

}  // namespace kernellab

#define wbLog(level, ...) kernellab::say(#level ": ", __VA_ARGS__)
#define wbTime_start(kind, ...) (void)0  // `profile` has the times
#define wbTime_stop(kind, ...) (void)0

inline wbArg_t wbArg_read(int count, char** words) {
  wbArg_t arguments;
  for (int i = 1; i + 1 < count; i += 2) {
    std::istringstream value(words[i + 1]);
    if (!strcmp(words[i], "-e")) arguments.expected = value.str();
    for (std::string path; !strcmp(words[i], "-i") && std::getline(value, path, ',');) arguments.inputs.push_back(path);
  }
  return arguments;
}

inline char* wbArg_getInputFile(const wbArg_t& arguments, size_t index) {
  if (index >= arguments.inputs.size()) kernellab::say("Give the data, as in: -e output.raw -i input0.raw,input1.raw"), exit(1);
  return const_cast<char*>(arguments.inputs[index].c_str());
}

inline wbImage_t wbImage_new(int width, int height, int channels = 3) {
  return new wbImage{width, height, channels, (float*)calloc(size_t(width) * height * channels, sizeof(float))};
}
inline void wbImage_delete(wbImage_t image) { free(image->data), delete image; }
inline int wbImage_getWidth(wbImage_t image) { return image->width; }
inline int wbImage_getHeight(wbImage_t image) { return image->height; }
inline int wbImage_getChannels(wbImage_t image) { return image->channels; }
inline int wbImage_getPitch(wbImage_t image) { return image->width * image->channels; }
inline float* wbImage_getData(wbImage_t image) { return image->data; }
inline void wbImage_setData(wbImage_t image, float* data) { image->data = data; }

inline void* wbImport(const char* path, int* rows, int* columns, const char* type = "Real") {
  if (!strcmp(type, "Integer")) return kernellab::read_numbers<int>(path, rows, columns);
  return kernellab::read_numbers<float>(path, rows, columns);
}

inline void* wbImport(const char* path, int* count, const char* type = "Real") {
  int columns;
  void* values = wbImport(path, count, &columns, type);
  return *count *= columns, values;
}

// A binary PPM or PGM file, with its values scaled to at most 1.
inline wbImage_t wbImport(const char* path) {
  std::ifstream file = kernellab::opened(path);
  std::string format, comment;
  int numbers[3];
  file >> format;
  for (int& number : numbers) {
    while ((file >> std::ws).peek() == '#') std::getline(file, comment);
    file >> number;
  }
  file.get();
  const wbImage_t image = wbImage_new(numbers[0], numbers[1], format == "P5" ? 1 : 3);
  for (int i = 0; i < image->width * image->height * image->channels; ++i) image->data[i] = file.get() / float(numbers[2]);
  return image;
}

template <class T> bool wbSolution(const wbArg_t& arguments, const T* values, int rows, int columns = 1) {
  int count;
  const float* expected = (float*)wbImport(arguments.expected.c_str(), &count);
  return kernellab::compare(values, rows * columns, expected, count, 0.005f);
}

inline bool wbSolution(const wbArg_t& arguments, wbImage_t image) {
  const wbImage_t expected = wbImport(arguments.expected.c_str());
  const auto size = [](wbImage_t each) { return each->width * each->height * each->channels; };
  return kernellab::compare(image->data, size(image), expected->data, size(expected), 0.005f);
}

// Jagged diagonal storage: rows in order of falling length, with all their first elements, then all their second.
inline void CSRToJDS(int rows, int* row_starts, int* columns, float* values, int** order, int** lengths,
                     int** diagonal_starts, int** jagged_columns, float** jagged_values) {
  const auto length = [&](int row) { return row_starts[row + 1] - row_starts[row]; };
  const auto integers = [](int count) { return (int*)malloc(sizeof(int) * count); };
  *order = integers(rows), *lengths = integers(rows);
  std::iota(*order, *order + rows, 0);
  std::stable_sort(*order, *order + rows, [&](int a, int b) { return length(a) > length(b); });
  std::transform(*order, *order + rows, *lengths, length);
  const int longest = rows ? **lengths : 0;
  *diagonal_starts = integers(longest), *jagged_columns = integers(row_starts[rows]);
  *jagged_values = (float*)malloc(sizeof(float) * row_starts[rows]);
  for (int diagonal = 0, at = 0; diagonal < longest; ++diagonal) {
    (*diagonal_starts)[diagonal] = at;
    for (int rank = 0; rank < rows && diagonal < (*lengths)[rank]; ++rank, ++at) {
      const int from = row_starts[(*order)[rank]] + diagonal;
      (*jagged_columns)[at] = columns[from], (*jagged_values)[at] = values[from];
    }
  }
}
