# The choice of instruction set, and raw views of arrays.
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport INFINITY, NAN, copysign, fabs, log, sqrt
from libc.stdint cimport INT64_MAX, INT64_MIN
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset, strncmp
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from native cimport *

import numpy as np

cdef object empty = np.empty, zeros = np.zeros, ndarray = np.ndarray, ONE = np.ones(1).tobytes()
cdef object FLOAT32 = np.dtype("f4"), FLOAT64 = np.dtype("f8"), BYTE = np.dtype("u1")
cdef dict TYPES = {
    BYTE: U8, FLOAT32: F32, FLOAT64: F64, np.dtype("i1"): I8, np.dtype("i2"): I16,
    np.dtype("u2"): U16, np.dtype("i4"): I32, np.dtype("i8"): I64,
}
READABLE_DTYPES = frozenset(TYPES)
RUN_CELLS, MOST_HEAD_COLUMNS = RUN, LONGEST_HEAD

cdef Ahead NOTHING = Ahead(NULL, 0)
cdef const InstructionSet* chosen = built_instruction_set(usable_instruction_sets() - 1)


def instruction_sets():
    """The names of the builds, of those that can run here, and of the one in use."""
    built = []
    while built_instruction_set(len(built)) != NULL:
        built.append(built_instruction_set(len(built)).name.decode())
    return built, built[:usable_instruction_sets()], chosen.name.decode()


def use_instruction_set(name):
    global chosen
    chosen = built_instruction_set(instruction_sets()[1].index(name))


cdef inline const Kernels* kernels_for(bint single) noexcept nogil:
    return chosen.single if single else chosen.dual


cdef inline isize round_up(isize value, isize multiple) noexcept nogil:
    return (value + multiple - 1) // multiple * multiple


cdef inline isize clamp(isize value, isize low, isize high) noexcept nogil:
    return max(low, min(value, high))


cdef inline isize share(isize total, isize part, isize parts, isize multiple) noexcept nogil:
    """Where one of several nearly equal parts begins."""
    return min(total, round_up(total * part // parts, multiple))


cdef inline isize claim(isize* used, isize size) noexcept nogil:
    """The offset of the next piece of a scratch area. Pieces share no cache line."""
    used[0] += round_up(size, 64)
    return used[0] - round_up(size, 64)


cdef inline void fence_off(isize* per_thread, int threads) noexcept nogil:
    """The hardware prefetches past the end of a strided walk. Without a gap between the threads'
    scratch areas, it keeps taking lines from the next thread."""
    if threads > 1:
        claim(per_thread, clamp(per_thread[0], 8192, 262144))


cdef inline View make_view(const void* data, isize row, isize column, Type type) noexcept nogil:
    """Strides are counted in numbers here."""
    cdef isize size = 4 if type == F32 else 8
    cdef View view
    view.data, view.type = <char*>data, type
    view.row_stride, view.column_stride = row * size, column * size
    return view


cdef inline View moved(View view, isize rows, isize columns) noexcept nogil:
    view.data += rows * view.row_stride + columns * view.column_stride
    return view


cdef inline View transposed(View view) noexcept nogil:
    view.row_stride, view.column_stride = view.column_stride, view.row_stride
    return view


cdef View view_of(array) except *:
    """A vector is one column, and None has no data. The caller keeps the array alive."""
    cdef View view = make_view(NULL, 0, 0, F64)
    cdef Py_buffer buffer
    if array is None:
        return view
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES)
    view.data = <char*>buffer.buf
    view.type = F32 if buffer.itemsize == 4 else F64
    view.row_stride = buffer.strides[0]
    view.column_stride = buffer.strides[1] if buffer.ndim > 1 else buffer.itemsize
    PyBuffer_Release(&buffer)
    return view


cdef char* address(array) except? NULL:
    """Of a C-contiguous array; any other raises an error. None is at NULL."""
    cdef Py_buffer buffer
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &buffer, PyBUF_C_CONTIGUOUS)
    cdef char* data = <char*>buffer.buf
    PyBuffer_Release(&buffer)
    return data


cdef aligned(isize count, dtype):
    """An empty vector that begins on a cache line."""
    memory = empty(count * dtype.itemsize + 64, BYTE)
    cdef isize skip = -<isize>address(memory) & 63
    return memory[skip:skip + count * dtype.itemsize].view(dtype)


cdef vector_of(const double* values, isize count):
    """A copy."""
    vector = empty(count)
    memcpy(address(vector), values, 8 * count)
    return vector


cpdef ones(isize count):
    """A read-only vector that takes no memory."""
    return ndarray(count, FLOAT64, ONE, 0, (0,))
