# Repacking X for many passes: its non-zeros alone, and their transpose.

cdef class Packing(Job):
    cdef Matrix x
    cdef Rows out
    cdef isize block, line, multiple, capacity, value_size, per_thread, indices_at, values_at
    cdef char* scratch
    cdef bint overflowed

    cdef void task(self, isize index, int thread) noexcept nogil:
        if self.overflowed or self.workers.should_stop():
            return
        cdef const Kernels* k = self.x.kernels
        cdef char* lines = self.scratch + thread * self.per_thread
        cdef uint16_t* indices = <uint16_t*>(lines + self.indices_at)
        cdef char* values = lines + self.values_at
        cdef isize first = index * self.block, count = min(self.block, self.x.n_rows - first)
        cdef int64_t* starts = <int64_t*>self.out.starts + first
        cdef int64_t* stops = <int64_t*>self.out.stops + first
        cdef isize i, used = 0, padding
        k.load_rows(&self.x.rows, first, count, self.x.n_columns, lines, self.line)
        for i in range(count):
            starts[i] = used
            used += k.compress(lines + i * self.line * k.size, self.x.n_columns, indices + used,
                               values + used * self.value_size, self.out.type)
            if self.multiple > 1:
                padding = round_up(used, self.multiple) - used
                memset(indices + used, 0, 2 * padding)
                memset(values + used * self.value_size, 0, self.value_size * padding)
                used += padding
            stops[i] = used
        # Where a block lands depends on timing, but no sum's order does.
        cdef isize base = self.workers.pool.reserve(used)
        if base + used > self.capacity:
            self.overflowed = True
            return
        memcpy(<char*>self.out.indices + 2 * base, indices, 2 * used)
        memcpy(<char*>self.out.values + self.value_size * base, values, self.value_size * used)
        for i in range(count):
            starts[i] += base
            stops[i] += base


def pack(Matrix x, dtype, isize capacity, isize multiple, Workers workers):
    """The non-zeros of a dense matrix of at most 65,536 columns, or None if they do not fit.

    Rows are padded with zeros to a `multiple`, which spares the kernels a badly predicted branch.
    """
    cdef Packing job = Packing.__new__(Packing)
    values, indices = empty(capacity, dtype), empty(capacity, np.uint16)
    starts, stops = empty(x.n_rows, np.int64), empty(x.n_rows, np.int64)
    x.prepare_loading()
    job.x, job.out = x, sparse_rows(values, indices, starts, stops)
    job.multiple, job.capacity, job.value_size = multiple, capacity, values.itemsize
    job.line = round_up(x.n_columns + multiple, x.kernels.lanes)
    job.block = clamp(24576 // job.line, 1, 512)
    claim(&job.per_thread, job.block * job.line * x.kernels.size)
    job.indices_at = claim(&job.per_thread, job.block * job.line * 2)
    job.values_at = claim(&job.per_thread, job.block * job.line * job.value_size)
    cdef int threads = workers.threads_for(2.0 * x.entries)
    job.scratch = workers.scratch(threads * job.per_thread)
    workers.run(job, (x.n_rows + job.block - 1) // job.block, threads)
    if job.overflowed:
        return None
    cdef isize entries = workers.pool.reserve(0)
    return Matrix.compressed(values[:entries], indices[:entries], starts, stops, x.n_columns,
                             entries, x.kernels.type == F32)


ctypedef fused column_index:
    uint16_t
    int32_t

ctypedef fused value_bits:
    uint8_t
    uint32_t
    uint64_t


cdef void transpose_panel(Matrix x, isize panel, const column_index* indices,
                          const value_bits* values, Pool* pool) noexcept nogil:
    cdef isize p = x.n_columns, first = panel * x.panel_rows
    cdef isize stop = min(first + x.panel_rows, x.n_rows), i, j, at = 0
    cdef int64_t e
    cdef int64_t* starts = <int64_t*>x.panels.starts + panel * p
    cdef int64_t* stops = <int64_t*>x.panels.stops + panel * p
    cdef uint16_t* out_indices = <uint16_t*>x.panels.indices
    cdef value_bits* out_values = <value_bits*>x.panels.values
    memset(stops, 0, 8 * p)
    for i in range(first, stop):
        for e in range(x.rows.starts[i], x.rows.stops[i]):
            stops[indices[e]] += 1
    for j in range(p):
        starts[j] = at
        at += round_up(stops[j], 4)
    cdef isize base = pool.reserve(at)
    memset(out_indices + base, 0, 2 * at)
    memset(out_values + base, 0, sizeof(value_bits) * at)
    for j in range(p):
        starts[j] += base
        stops[j] = starts[j]
    for i in range(first, stop):
        for e in range(x.rows.starts[i], x.rows.stops[i]):
            at = stops[indices[e]]
            stops[indices[e]] = at + 1
            out_indices[at], out_values[at] = <uint16_t>(i - first), values[e]
    for j in range(p):
        stops[j] = round_up(stops[j], 4)


cdef void transpose_indexed(Matrix x, isize panel, const column_index* indices,
                            Pool* pool) noexcept nogil:
    if x.rows.type == U8:
        transpose_panel(x, panel, indices, <const uint8_t*>x.rows.values, pool)
    elif x.rows.type == F32:
        transpose_panel(x, panel, indices, <const uint32_t*>x.rows.values, pool)
    else:
        transpose_panel(x, panel, indices, <const uint64_t*>x.rows.values, pool)


cdef class Transposition(Job):
    cdef Matrix x

    cdef void task(self, isize index, int thread) noexcept nogil:
        if self.workers.should_stop():
            return
        if self.x.rows.index_type == U16:
            transpose_indexed(self.x, index, <const uint16_t*>self.x.rows.indices, &self.workers.pool)
        else:
            transpose_indexed(self.x, index, <const int32_t*>self.x.rows.indices, &self.workers.pool)


def with_panels(Matrix source, isize panel_rows, isize budget, Workers workers):
    """The same sparse matrix with its transpose, if that fits in `budget` bytes.

    The gradient is then gathered column by column, which is faster than scattering each row.
    A panel has at most 65,536 rows.
    """
    cdef isize panels = (source.n_rows + panel_rows - 1) // panel_rows
    cdef isize lines = panels * source.n_columns, capacity = source.entries + 3 * lines
    dtype = source.owner[0].dtype
    if capacity * (2 + dtype.itemsize) + 16 * lines > budget:
        return source
    cdef Transposition job = Transposition.__new__(Transposition)
    cdef Matrix x = source.twin()
    arrays = (empty(capacity, dtype), empty(capacity, np.uint16),
              empty(lines, np.int64), empty(lines, np.int64))
    x.owner += arrays
    x.panels, x.panel_rows = sparse_rows(arrays[0], arrays[1], arrays[2], arrays[3]), panel_rows
    job.x = x
    workers.run(job, panels, min(panels, workers.threads_for(6.0 * x.entries)))
    return x
