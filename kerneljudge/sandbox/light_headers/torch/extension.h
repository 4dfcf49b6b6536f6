// Stands in for torch's header in nvcc's first attempt at a file; see ../../nvcc.sh.
#pragma once
#include <torch/types.h>
