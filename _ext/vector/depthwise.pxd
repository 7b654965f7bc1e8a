from tensorlet._ext.tensor cimport Call, Tensor
from tensorlet._ext.vector.epilogue cimport Epilogue
from tensorlet._ext.vector.window cimport Window

# The window is placed and the output allocated; the filters are [taps..., output channels].
cdef int convolve_depthwise(
    Call* call, const Window* window, const Tensor* images, const Tensor* filters, Tensor* output,
    const Epilogue* epilogue,
) except -1 nogil
