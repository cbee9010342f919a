# Sweeps over model-sized arrays, all contiguous float64 of shape (features + 1) x columns.
# For a wide model they cost as much as the pass over X, so each is fused and threaded.

cdef class Sweep(Job):
    cdef isize length, parts, n_sums, stride
    cdef double* sums

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        pass

    cdef void task(self, isize part, int thread) noexcept nogil:
        self.over(share(self.length, part, self.parts, 16),
                  share(self.length, part + 1, self.parts, 16), self.sums + part * self.stride)

    cdef double* sweep(self, Workers workers, isize length, double cycles,
                       isize n_sums) except NULL:
        """Runs `over` on fixed parts, and returns the totals of their sums."""
        cdef isize part, i
        self.length, self.parts = length, workers.threads_for(cycles)
        self.stride = round_up(n_sums + 1, 8)
        self.sums = <double*>workers.scratch(8 * self.parts * self.stride)
        memset(self.sums, 0, 8 * self.parts * self.stride)
        workers.run(self, self.parts, self.parts)
        for part in range(1, self.parts):
            for i in range(n_sums):
                self.sums[i] += self.sums[part * self.stride + i]
        return self.sums


cdef class Move(Sweep):
    cdef const double* start
    cdef const double* direction
    cdef double* out
    cdef double step

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        cdef isize i
        cdef double step = self.step
        for i in range(first, stop):
            self.out[i] = self.start[i] + step * self.direction[i]


cpdef move(start, direction, double step, out, Workers workers):
    """out = start + step * direction"""
    cdef Move job = Move.__new__(Move)
    job.start, job.direction = <double*>address(start), <double*>address(direction)
    job.out, job.step = <double*>address(out), step
    cdef isize size = out.size
    job.sweep(workers, size, 3.0 * size, 0)


cdef class Penalise(Sweep):
    cdef const double* theta
    cdef const double* penalty
    cdef const double* direction
    cdef double* gradient
    cdef isize columns

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        cdef isize i, j
        cdef double strength, g, size, slope, norm, value = 0, total_slope = 0, bound = 0
        for j in range(first, stop):
            strength, size, slope, norm = self.penalty[j], 0, 0, 0
            for i in range(j * self.columns, (j + 1) * self.columns):
                g = self.gradient[i] + strength * self.theta[i]
                self.gradient[i] = g
                size += self.theta[i] * self.theta[i]
                slope += g * self.direction[i]
                norm += g * g
            value += strength * size
            total_slope += slope
            # An empty column without a penalty adds nothing, and not 0 / 0.
            bound += norm / (strength + (norm == 0))
        sums[0], sums[1], sums[2] = value / 2, total_slope, bound / 2


cpdef penalise(theta, penalty, direction, gradient, Workers workers):
    """Adds each feature's ridge penalty to the loss's gradient.

    Returns the penalty, the slope along `direction`, and the sum of gradient² / (2 * penalty),
    which bounds what the coefficients can still gain. A penalised intercept is held fixed.
    """
    cdef Penalise job = Penalise.__new__(Penalise)
    cdef isize i, p = len(penalty) - 1
    job.theta, job.penalty = <double*>address(theta), <double*>address(penalty)
    job.direction, job.gradient = <double*>address(direction), <double*>address(gradient)
    job.columns = theta.shape[1]
    cdef double* sums = job.sweep(workers, p, 5.0 * p * job.columns, 3)
    for i in range(p * job.columns, (p + 1) * job.columns):
        if job.penalty[p]:
            job.gradient[i] = 0
        sums[1] += job.gradient[i] * job.direction[i]
    return sums[0], sums[1], sums[2]


cdef class PenaltyAlong(Penalise):
    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        cdef isize i, j
        cdef double pull, slope = 0, curvature = 0
        for j in range(first, stop):
            for i in range(j * self.columns, (j + 1) * self.columns):
                pull = self.penalty[j] * self.direction[i]
                slope += pull * self.theta[i]
                curvature += pull * self.direction[i]
        sums[0], sums[1] = slope, curvature


def penalty_along(theta, penalty, direction, Workers workers):
    """The ridge penalty's slope and curvature along a direction."""
    cdef PenaltyAlong job = PenaltyAlong.__new__(PenaltyAlong)
    cdef isize p = len(penalty) - 1
    job.theta, job.penalty = <double*>address(theta), <double*>address(penalty)
    job.direction, job.columns = <double*>address(direction), theta.shape[1]
    cdef double* sums = job.sweep(workers, p, 4.0 * p * job.columns, 2)
    return sums[0], sums[1]


cdef class DiagonalSolve(Sweep):
    cdef const double* gradient
    cdef const double* intercept_gradient
    cdef const double* means
    cdef const double* inverses
    cdef double* out
    cdef isize columns

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        cdef isize j, c, at, columns = self.columns
        cdef double value, total = 0
        if columns == 1:
            for j in range(first, stop):
                value = self.gradient[j] - self.means[j] * self.intercept_gradient[0]
                value *= self.inverses[j]
                self.out[j] = value
                total += self.means[j] * value
            sums[0] = total
            return
        for j in range(first, stop):
            at = j * columns
            for c in range(columns):
                value = self.gradient[at + c] - self.means[at + c] * self.intercept_gradient[c]
                self.out[at + c] = value * self.inverses[at + c]
            for c in range(columns):
                sums[c] += self.means[at + c] * self.out[at + c]
            centre_line(self.out + at, columns)


cdef inline void centre_line(double* line, isize columns) noexcept nogil:
    cdef isize c
    cdef double mean = 0
    for c in range(columns):
        mean += line[c]
    mean /= columns
    for c in range(columns):
        line[c] -= mean


cpdef solve_diagonal(gradient, means, inverses, out, Workers workers):
    """Solves with a Hessian that is diagonal once the features are centred on `means`.

    Several columns are a softmax, whose result is centred across them.
    """
    cdef DiagonalSolve job = DiagonalSolve.__new__(DiagonalSolve)
    cdef isize c, at, p = len(out) - 1, columns = out.shape[1]
    job.gradient, job.out, job.columns = <double*>address(gradient), <double*>address(out), columns
    job.means, job.inverses = <double*>address(means), <double*>address(inverses)
    job.intercept_gradient = job.gradient + p * columns
    cdef double* sums = job.sweep(workers, p, 5.0 * p * columns, columns)
    for c in range(columns):
        at = p * columns + c
        job.out[at] = job.gradient[at] * job.inverses[at] - sums[c]
    if columns > 1:
        centre_line(job.out + p * columns, columns)


cdef class Largest(Sweep):
    cdef const Kernels* k
    cdef const char* values

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        sums[0] = self.k.largest(self.values + first * self.k.size, 0, 1, stop - first)


cpdef largest(values, Workers workers):
    """The largest absolute value in a contiguous float vector."""
    cdef Largest job = Largest.__new__(Largest)
    job.k, job.values = kernels_for(values.itemsize == 4), address(values)
    cdef double* found = job.sweep(workers, len(values), len(values), 0)
    cdef isize part
    for part in range(1, job.parts):
        found[0] = max(found[0], found[part * job.stride])
    return found[0]


def times(matrix, vector):
    """`matrix @ vector`, without waking BLAS's threads, whose number could change the bits."""
    result = empty(len(matrix))
    chosen.dual.dots(address(vector), 0, 1, address(matrix), len(vector), len(matrix), len(vector),
                     address(result), 0, False, NOTHING)
    return result
