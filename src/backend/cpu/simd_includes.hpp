#pragma once

// What the kernels need, to be included before the instruction set is switched.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "backend/cpu/kernels.hpp"
#include "base/dtype.hpp"
#include "base/integer.hpp"
