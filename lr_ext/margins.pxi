# The loss along a line, from stored margins. It costs rows x columns, and reads no X.

cdef class Line(Sweep):
    """`margins` and their `changes` along a direction are float64, columns x rows."""

    cdef Targets targets
    cdef readonly object margins, changes, residuals
    cdef const Kernels* k
    cdef Link link
    cdef double* z
    cdef double* dz
    cdef double* r
    cdef double step
    cdef isize block, ld, n
    cdef object scratch_array
    cdef char* scratch
    cdef isize per_thread

    def __init__(self, Targets targets):
        cdef isize columns = targets.columns
        self.targets, self.k, self.link = targets, chosen.dual, targets.link
        self.n = self.link.stored_stride = len(targets.labels)
        self.margins, self.changes, self.residuals = zeros((3, columns, self.n))
        self.z, self.dz = <double*>address(self.margins), <double*>address(self.changes)
        self.r = <double*>address(self.residuals)
        self.block = clamp(2048 // columns // 16 * 16, 16, 256)
        self.ld = self.block + self.k.lanes
        self.per_thread = round_up(8 * ((columns + 5) * self.ld + columns), 4096)

    cpdef tuple measure(self, double step, Workers workers, curvature=None, probabilities=None):
        """The loss at `margins + step * changes`, and its slope. Fills `residuals` too."""
        self.step = step
        self.link.curvature, self.link.probabilities = address(curvature), address(probabilities)
        cdef double cycles = 25.0 * self.n * self.link.columns
        cdef isize size = workers.threads_for(cycles) * self.per_thread
        if self.scratch_array is None or len(self.scratch_array) < size:
            self.scratch_array = zeros(size, BYTE)
            self.scratch = address(self.scratch_array)
        cdef double* sums = self.sweep(workers, self.n, cycles, 2 + self.link.columns)
        self.workers = None
        return sums[0], sums[1]

    cpdef advance(self, double step):
        cdef isize i
        for i in range(self.n * self.link.columns):
            self.z[i] += step * self.dz[i]

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        cdef Link link = self.link
        cdef isize columns = link.columns, part = (sums - self.sums) // self.stride
        cdef isize c, i, at, count
        cdef double step = self.step
        cdef double* lines = <double*>(self.scratch + part * self.per_thread)
        cdef double* line
        link.bias, link.losses, link.residual_sums = lines + (columns + 5) * self.ld, sums, sums + 2
        while first < stop:
            count = min(self.block, stop - first)
            for c in range(columns):
                line, at = lines + c * self.ld, c * self.n + first
                for i in range(count):
                    line[i] = self.z[at + i] + step * self.dz[at + i]
            link_from(&link, &self.link, first, 8)
            self.k.link(&link, lines, self.ld, count, lines + columns * self.ld)
            for c in range(columns):
                line, at = lines + c * self.ld, c * self.n + first
                memcpy(self.r + at, line, 8 * count)
                sums[1] += self.k.dot(line, self.dz + at, count)
            first += count
