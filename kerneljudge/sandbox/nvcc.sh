# Runs nvcc for torch.utils.cpp_extension, at less cost.
#
# Most .cu files include torch/extension.h only for tensors, and nvcc takes over twice as long on
# that header as on torch/types.h. So it first tries a stand-in that includes only the latter. If the
# file needs more, that attempt fails, and nvcc runs again exactly as it was asked to.

home=${CUDA_HOME:-$CUDA_PATH}
if [ -n "$home" ]; then
    nvcc=$home/bin/nvcc
else
    nvcc=$(command -v nvcc) || nvcc=/usr/local/cuda/bin/nvcc
fi

for word; do
    case $word in *.cu) source=$word ;; esac
done
if [ -f "$source" ] && grep -q 'torch/extension\.h' "$source" && ! grep -qi 'pybind11' "$source"; then
    if printed=$("$nvcc" -I"${0%/*}/light_headers" "$@" 2>&1); then
        [ -z "$printed" ] || printf '%s\n' "$printed"
        exit 0
    fi
fi
exec "$nvcc" "$@"
