# One pass over X: margins, loss, residuals and gradient, block by block. Rows are cut into fixed
# slots whose sums are added in order, so scheduling changes no bit.

# Sums in float32 move to float64 after this many rows.
cdef isize FLUSH_ROWS = 4096


cdef class Gradient(Blocks):
    cdef Link link
    cdef View given, out, kept_residuals
    cdef isize slots, sums_size, totals_stride, column_parts
    cdef double* slot_sums
    cdef double* totals
    cdef char* residuals
    cdef bint gathering, sums_in_place

    cdef int run(self, View weights) except -1:
        cdef Matrix x = self.x
        cdef isize p = x.n_columns, size = self.k.size, shared = 0, slot
        # Each slot clears and adds a whole gradient, so it needs enough rows to pay for that.
        self.slots = clamp(x.entries // (4 * p), 1, self.threads)
        if self.threads > 1 and x.entries >= 8192 * p * self.threads:
            self.slots = 4 * self.threads
        cdef isize row_slots = self.slots
        self.sums_size = size * (p * self.width if x.sparse else self.columns * self.line)
        if x.panel_rows:
            row_slots = 4 * self.threads
            self.slots = min(self.slots, (x.n_rows + x.panel_rows - 1) // x.panel_rows)
            self.column_parts = (self.sums_size + 131071) // 131072
            self.sums_size = size * self.width * (p // self.column_parts + 1)
        elif size == 8 and (self.width == self.columns or self.columns == 1):
            self.sums_in_place = self.out.row_stride == 8 * self.columns and self.sums_size > 65536
        self.totals_stride = round_up(2 * self.columns + 1, 8)
        claim(&shared, 8 * row_slots * self.totals_stride)
        cdef isize sums_at = claim(&shared, 8 * (self.slots - 1) * p * self.columns)
        cdef isize residuals_at = claim(&shared,
                                        size * x.n_rows * self.width if x.panel_rows else 0)
        cdef char* memory = self.allocate(
            weights, 0 if self.sums_in_place else self.sums_size * (1 + self.blas), shared)
        self.totals, self.slot_sums = <double*>memory, <double*>(memory + sums_at)
        self.residuals = memory + residuals_at
        memset(self.totals, 0, sums_at)

        self.slots, slot = row_slots, self.slots
        self.workers.run(self, self.slots, self.threads)
        self.slots = slot
        if x.panel_rows:
            self.gathering = True
            self.workers.run(self, self.slots * self.column_parts, self.threads)
        for slot in range(1, self.slots):
            copy_large(self.workers, self.out, self.result_of(slot), p, self.columns, True)
        for slot in range(1, row_slots):
            self.k.copy(make_view(self.totals, 0, 1, F64),
                        make_view(self.totals + slot * self.totals_stride, 0, 1, F64),
                        1, 2 * self.columns, True)
        for slot in range(row_slots if self.measuring else 0):
            x.largest = max(x.largest, self.totals[slot * self.totals_stride + 2 * self.columns])
        return 0

    cdef View result_of(self, isize slot) noexcept nogil:
        if slot == 0:
            return self.out
        cdef isize p = self.x.n_columns
        cdef double* sums = self.slot_sums + (slot - 1) * p * self.columns
        if self.out.row_stride < self.out.column_stride:
            return make_view(sums, 1, p, F64)
        return make_view(sums, self.columns, 1, F64)

    cdef void task(self, isize index, int thread) noexcept nogil:
        cdef Block b = self.block_for(thread)
        if self.gathering:
            self.gather_panels(index // self.column_parts, index % self.column_parts, b.own)
        else:
            self.sweep_rows(index, &b)

    cdef void sweep_rows(self, isize slot, Block* b) noexcept nogil:
        cdef isize n = self.x.n_rows, p = self.x.n_columns
        cdef isize start = self.x.first_row(slot, self.slots)
        cdef isize stop = self.x.first_row(slot + 1, self.slots)
        cdef isize first = start, run_stop
        cdef isize run = n
        cdef char* row
        if self.k.size == 4:
            run = max(FLUSH_ROWS, 64 * p * n // (self.x.entries + 1))
        if self.x.panel_rows:
            while first < stop and not self.workers.should_stop():
                self.find_residuals(b, first, stop, slot)
                row = self.residuals + first * self.width * self.k.size
                memset(row, 0, b.count * self.width * self.k.size)
                self.by_rows(b, row)
                first += b.count
            return
        cdef View result = self.result_of(slot)
        cdef char* sums = result.data if self.sums_in_place else b.own
        cdef bint add = False
        while first < stop or not add:
            memset(sums, 0, 8 * p * self.columns if self.sums_in_place else self.sums_size)
            run_stop = first + run
            while first < min(run_stop, stop):
                if self.workers.should_stop():
                    return
                self.find_residuals(b, first, stop, slot)
                self.backward(b, sums)
                first += b.count
            if not self.sums_in_place:
                self.k.copy(result,
                            self.model_view(sums, self.width if self.x.sparse else self.line), p,
                            self.columns, add)
            add = True

    cdef void find_residuals(self, Block* b, isize first, isize stop, isize slot) noexcept nogil:
        cdef Link link = self.link
        self.load(b, first, stop)
        if self.given.data != NULL:
            self.k.copy(self.z_view(b.z), moved(self.given, 0, first), self.columns, b.count, False)
            return
        self.forward(b)
        link_from(&link, &self.link, first, self.k.size)
        link.losses = self.totals + slot * self.totals_stride
        link.residual_sums = link.losses + self.columns
        self.k.link(&link, b.z, self.ld, b.count, b.work)
        if self.kept_residuals.data != NULL:
            self.k.copy(moved(self.kept_residuals, 0, first), self.z_view(b.z), self.columns,
                        b.count, False)
        if self.measuring:
            link.losses[2 * self.columns] = max(link.losses[2 * self.columns], self.largest(b))

    cdef void gather_panels(self, isize slot, isize part, char* sums) noexcept nogil:
        cdef isize p = self.x.n_columns, panel_rows = self.x.panel_rows
        cdef isize panels = (self.x.n_rows + panel_rows - 1) // panel_rows
        cdef isize first = share(p, part, self.column_parts, 1)
        cdef isize count = share(p, part + 1, self.column_parts, 1) - first
        cdef isize start = share(panels, slot, self.slots, 1), panel
        cdef isize stop = share(panels, slot + 1, self.slots, 1)
        cdef isize run = max(1, FLUSH_ROWS // panel_rows)
        for panel in range(start, stop):
            if self.workers.should_stop():
                return
            self.k.gather(&self.x.panels, panel * p + first, count,
                          self.residuals + panel * panel_rows * self.width * self.k.size,
                          self.width, self.width, sums, (panel - start) % run > 0)
            if panel == stop - 1 or (panel - start) % run == run - 1:
                self.k.copy(moved(self.result_of(slot), first, 0),
                            self.model_view(sums, self.width), count, self.columns,
                            panel - start >= run)


cpdef gradient(Matrix x, Targets targets, theta, out, Workers workers, curvature=None,
               probabilities=None, residuals=None):
    """Returns each column's summed loss (softmax: one), and writes its gradient to `out`.

    `theta` and `out` are float64, (features + 1) x columns, with the intercept last. The optional
    results are contiguous, columns x rows, in the matrix's precision.
    """
    cdef Gradient job = Gradient.__new__(Gradient)
    cdef View model = view_of(theta)
    cdef isize c, p = x.n_columns, columns = targets.columns
    bias_array = empty(columns)
    cdef double* bias = <double*>address(bias_array)
    for c in range(columns):
        bias[c] = (<double*>moved(model, p, c).data)[0]
    job.measuring = not (x.sparse or x.largest)
    job.plan(workers, x, columns, 2)
    job.out, job.offset, job.link = view_of(out), targets.offset_view, targets.link
    job.link.bias, job.link.stored_stride = bias, x.n_rows
    job.link.curvature, job.link.probabilities = address(curvature), address(probabilities)
    job.kept_residuals = view_of(residuals)
    job.run(model)
    for c in range(columns):
        (<double*>moved(job.out, p, c).data)[0] = job.totals[columns + c]
    return [job.totals[c] for c in range(1 if job.link.loss == SOFTMAX else columns)]


cpdef column_sums(Matrix x, weights, Workers workers, order="C"):
    """`x.T @ weights.T` in float64, for weights that are columns x rows."""
    cdef Gradient job = Gradient.__new__(Gradient)
    out = empty((x.n_columns, len(weights)), FLOAT64, order)
    job.plan(workers, x, len(weights), 1)
    job.out, job.given = view_of(out), view_of(weights)
    job.run(view_of(None))
    return out
