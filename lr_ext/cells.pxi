# Some rows and columns of a dense matrix, copied as they are.

cdef class CellCopy(Sweep):
    cdef View source
    cdef const int64_t* rows
    cdef const isize* columns
    cdef char* out
    cdef isize count, size

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        cdef isize start
        # A band of rows at a time suits either memory order.
        for start in range(first, stop, 32):
            if self.workers.should_stop():
                return
            if self.size == 8:
                copy_band(self, <uint64_t*>self.out, start, min(start + 32, stop))
            elif self.size == 4:
                copy_band(self, <uint32_t*>self.out, start, min(start + 32, stop))
            elif self.size == 2:
                copy_band(self, <uint16_t*>self.out, start, min(start + 32, stop))
            else:
                copy_band(self, <uint8_t*>self.out, start, min(start + 32, stop))


ctypedef fused cell_bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef void copy_band(CellCopy job, cell_bits* out, isize first, isize stop) noexcept nogil:
    cdef isize i, j, count = job.count, stride = job.source.column_stride
    cdef const isize* columns = job.columns
    cdef const char* row
    for i in range(first, stop):
        row = job.source.data + (job.rows[i] if job.rows != NULL else i) * job.source.row_stride
        for j in range(count):
            memcpy(out + i * count + j, row + columns[j] * stride, sizeof(cell_bits))


def copy_columns(values, columns, rows, Workers workers):
    """`values[rows][:, columns]`, several times faster. `rows` are int64, or None for all."""
    cdef CellCopy job = CellCopy.__new__(CellCopy)
    out = empty((len(values if rows is None else rows), len(columns)), values.dtype)
    job.source, job.out, job.size = view_of(values), address(out), values.itemsize
    job.rows, job.columns = <int64_t*>address(rows), <isize*>address(columns)
    job.count = len(columns)
    job.sweep(workers, len(out), 4.0 * out.size, 0)
    return out
