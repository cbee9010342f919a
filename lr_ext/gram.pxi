# Weighted Gram matrices of X with a column of ones appended. Only upper triangles are valid.

cdef class Gram(Job):
    cdef Matrix x
    cdef const Kernels* k
    cdef View weights, probabilities
    cdef isize classes, count, width, side, block, ld, slots, sums_size
    cdef isize per_slot, factors_at, columns_at, weighed_at, sums_at
    cdef char* scratch
    cdef char* out

    cdef char* sums_of(self, isize slot) noexcept nogil:
        if slot == 0 and not self.x.sparse:
            return self.out
        return self.scratch + slot * self.per_slot + self.sums_at

    cdef void task(self, isize slot, int thread) noexcept nogil:
        cdef const Kernels* k = self.k
        cdef char* base = self.scratch + slot * self.per_slot
        cdef char* factors = base + self.factors_at
        cdef char* columns = base + self.columns_at
        cdef char* sums = self.sums_of(slot)
        cdef isize first = self.x.first_row(slot, self.slots), rows, m
        cdef isize stop = self.x.first_row(slot + 1, self.slots)
        cdef double one = 1
        memset(base, 0, self.weighed_at if self.x.sparse else self.columns_at)
        memset(sums, 0, self.sums_size)
        if not self.x.sparse:
            k.copy(make_view(columns + (self.side - 1) * self.ld * k.size, 0, 1, k.type),
                   make_view(&one, 0, 0, F64), 1, self.ld, False)
        while first < stop:
            rows = min(self.block, stop - first)
            self.find_factors(base, factors, first, rows)
            if self.x.sparse:
                if self.workers.should_stop():
                    return
                k.copy(make_view(columns, 1, self.width, k.type),
                       make_view(factors, self.ld, 1, k.type), self.count, rows, False)
                k.pair_products(&self.x.rows, first, rows, columns, self.width, sums, self.side,
                                base + self.weighed_at)
            else:
                k.load_columns(&self.x.rows, first, rows, self.side - 1, columns, self.ld)
                for m in range(self.count):
                    if self.workers.should_stop():
                        return
                    self.add_products(columns, factors + m * self.ld * k.size,
                                      base + self.weighed_at, round_up(rows, k.lanes),
                                      sums + m * self.side * self.side * k.size)
            first += rows

    cdef void find_factors(self, char* lines, char* factors, isize first,
                           isize rows) noexcept nogil:
        """A line of row weights for each Gram matrix: w, or w * p_a * p_b for each a < b."""
        cdef const Kernels* k = self.k
        cdef isize a, line = self.ld * k.size
        cdef char* weights = lines if self.classes else factors
        memset(weights, 0, line)
        k.copy(make_view(weights, 0, 1, k.type), transposed(moved(self.weights, first, 0)),
               1, rows, False)
        if not self.classes:
            return
        cdef char* probabilities = lines + 2 * line
        k.copy(make_view(probabilities, self.ld, 1, k.type), moved(self.probabilities, 0, first),
               self.classes, rows, False)
        for a in range(self.classes - 1):
            k.weigh(probabilities + a * line, self.ld, 1, weights, rows, lines + line)
            k.weigh(probabilities + (a + 1) * line, self.ld, self.classes - 1 - a, lines + line,
                    rows, factors)
            factors += (self.classes - 1 - a) * line

    cdef void add_products(self, const char* columns, const char* factors, char* weighed,
                           isize length, char* sums) noexcept nogil:
        cdef const Kernels* k = self.k
        cdef isize side = self.side, line = self.ld * k.size, a, top, height, corner
        # A band of weighted columns stays in the cache while the others pass by.
        for top in range(0, side, 24):
            height = min(24, side - top)
            corner = top + height
            k.weigh(columns + top * line, self.ld, height, factors, length, weighed)
            for a in range(top, corner, 6):
                k.dots(weighed + (a - top) * line, self.ld, min(6, side - a), columns + a * line,
                       self.ld, corner - a, length, sums + (a * side + a) * k.size, side, True,
                       NOTHING)
            k.dots(weighed, self.ld, height, columns + corner * line, self.ld, side - corner,
                   length, sums + (top * side + corner) * k.size, side, True, NOTHING)


cpdef gram(Matrix x, weights, Workers workers, probabilities=None):
    """Gram matrices in the matrix's precision, count x (features + 1) x (features + 1).

    There is one for the row `weights`, or, given `probabilities` (classes x rows), one for each
    pair of classes a < b, weighted by `weights * p_a * p_b`.
    """
    cdef Gram job = Gram.__new__(Gram)
    cdef const Kernels* k = x.kernels
    cdef isize side = x.n_columns + 1, size = k.size, slot, m
    job.x, job.k, job.side = x, k, side
    job.weights, job.probabilities = view_of(weights), view_of(probabilities)
    job.classes = 0 if probabilities is None else len(probabilities)
    job.count = max(1, job.classes * (job.classes - 1) // 2)
    job.width = round_up(job.count, k.lanes) if x.sparse and job.count > 1 else job.count
    job.block = GROUP_ROWS if x.is_table else min(x.n_rows, (1024 if side > 16 else 2048) // size)
    job.ld = round_up(job.block, k.lanes) + k.lanes
    job.sums_size = size * job.width * side * side
    out = empty((job.count, side, side), FLOAT32 if size == 4 else FLOAT64)
    job.out = address(out)
    x.prepare_loading()

    cdef double per_row = <double>x.entries / x.n_rows + 4
    cdef double cycles = x.n_rows * per_row * per_row * job.width / (2 if x.sparse else 4 * k.lanes)
    job.slots = min(workers.threads_for(cycles), <isize>(cycles / job.sums_size) + 1,
                    (1 << 29) // job.sums_size + 2)
    claim(&job.per_slot, size * (job.classes + 2) * job.ld)
    job.factors_at = claim(&job.per_slot, size * job.count * job.ld)
    job.columns_at = claim(&job.per_slot, size * (job.width if x.sparse else side) * job.ld)
    job.weighed_at = claim(&job.per_slot, size * max(24, x.rows.head) * job.ld)
    job.sums_at = claim(&job.per_slot, job.sums_size if x.sparse or job.slots > 1 else 0)
    fence_off(&job.per_slot, job.slots)
    job.scratch = workers.scratch(job.slots * job.per_slot)
    workers.run(job, job.slots, job.slots)

    for slot in range(1, job.slots):
        copy_large(workers, make_view(job.sums_of(0), side, 1, k.type),
                   make_view(job.sums_of(slot), side, 1, k.type), job.width * side, side, True)
    cdef View result, half
    for m in range(job.count if x.sparse else 0):
        result = make_view(job.out + m * side * side * size, side, 1, k.type)
        half = make_view(job.sums_of(0) + m * size, side * job.width, job.width, k.type)
        copy_large(workers, result, half, side, side, False)
        copy_large(workers, result, transposed(half), side, side, True)
    return out
