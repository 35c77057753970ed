"""The CLIP model: decoding, preprocessing, networks, inference and training."""

import os

# torch 2.14 sends some CUDA operations to Triton, which needs a C compiler at run time. The
# backward pass of SigLIP's pooling head has one. torch reads this variable as it is imported.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
