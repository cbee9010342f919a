# L-BFGS around a fixed model P of the curvature, in two sweeps a step.
#
# With y the change of the gradient over a step s, it keeps s and u = P⁻¹y. Every product with y
# is then a difference of products with two gradients, and the two-loop recursion runs on those.

cdef enum:
    MOST_PAIRS = 32
    CHUNK = 1024


cdef class History(Sweep):
    cdef const Kernels* k
    cdef object pairs_array
    cdef char* pairs  # s and u take turns
    cdef isize size, capacity, count, newest
    cdef double step, scaling
    # gradient . P⁻¹ gradient
    cdef readonly double model_decrement
    cdef const double* gradient
    cdef const double* solved
    cdef const double* solved_before
    cdef double* direction
    cdef bint combining
    # With the last gradient; s_i.y_j; y_i.u_j; the direction's coefficients.
    cdef double products[2 * MOST_PAIRS]
    cdef double sy[MOST_PAIRS][MOST_PAIRS]
    cdef double yu[MOST_PAIRS][MOST_PAIRS]
    cdef double mix[2 * MOST_PAIRS]

    def __init__(self, isize size, isize capacity, bint single):
        self.k, self.size, self.capacity = kernels_for(single), size, min(capacity, MOST_PAIRS)
        self.pairs_array = empty(2 * self.capacity * size * self.k.size, BYTE)
        self.pairs = address(self.pairs_array)

    def next_direction(self, gradient, solved, solved_before, double step, double curvature,
                       direction, Workers workers):
        """Overwrites `direction`, and returns the slope along it.

        `solved` is P⁻¹ times the gradient. The last move was `step * direction`, with s.y equal to
        `curvature`; a curvature of zero forgets all moves, as a new P must.
        """
        cdef isize i, j, new
        self.gradient, self.solved = <double*>address(gradient), <double*>address(solved)
        self.solved_before = <double*>address(solved_before)
        self.direction, self.step, self.combining = <double*>address(direction), step, False
        if curvature > 0:
            self.newest = (self.newest + 1) % self.capacity if self.count else 0
            self.count = min(self.count + 1, self.capacity)
        else:
            self.count = 0
        cdef isize count = self.count
        cdef double cycles = self.size * (3.0 + count)
        cdef double* sums = self.sweep(workers, self.size, cycles, 2 * count + 1)
        if count:
            new = self.newest
            for i in range(count):
                self.sy[i][new] = sums[2 * i] - self.products[2 * i]
                self.yu[i][new] = self.yu[new][i] = sums[2 * i + 1] - self.products[2 * i + 1]
            self.sy[new][new] = curvature
            self.yu[new][new] = 2 * sums[2 * new + 1] - sums[2 * count] + self.model_decrement
            if not self.yu[new][new] > 0:
                self.count = 0
        for j in range(2 * count):
            self.products[j] = sums[j]
        self.model_decrement = sums[2 * count]
        self.find_mix()
        self.combining = True
        return self.sweep(workers, self.size, cycles, 1)[0]

    cdef void find_mix(self) noexcept:
        cdef isize age, other, i, j, count = self.count
        cdef double total
        cdef double alpha[MOST_PAIRS]
        cdef isize slots[MOST_PAIRS]
        self.scaling = 1
        if count:
            self.scaling = self.sy[self.newest][self.newest] / self.yu[self.newest][self.newest]
        for age in range(count):
            i = slots[age] = (self.newest - age + self.capacity) % self.capacity
            total = self.products[2 * i]
            for other in range(age):
                total -= alpha[slots[other]] * self.sy[i][slots[other]]
            alpha[i] = total / self.sy[i][i]
            self.mix[2 * i + 1] = -self.scaling * alpha[i]
        for age in range(count - 1, -1, -1):
            i = slots[age]
            total = self.scaling * self.products[2 * i + 1]
            for other in range(count):
                j = slots[other]
                total += self.mix[2 * j + 1] * self.yu[i][j]
                if other > age:
                    total += self.mix[2 * j] * self.sy[j][i]
            self.mix[2 * i] = alpha[i] - total / self.sy[i][i]

    cdef void over(self, isize first, isize stop, double* sums) noexcept nogil:
        cdef isize at = first
        while at < stop:
            if self.k.size == 4:
                history_chunk(self, <float*>self.pairs + at, at, min(CHUNK, stop - at), sums)
            else:
                history_chunk(self, <double*>self.pairs + at, at, min(CHUNK, stop - at), sums)
            at += CHUNK


cdef void history_chunk(History h, floating* pairs, isize at, isize length,
                        double* sums) noexcept nogil:
    cdef floating line[CHUNK]
    cdef floating small[2 * MOST_PAIRS]
    cdef isize i, lines = 2 * h.count
    cdef const double* gradient = h.gradient + at
    cdef const double* solved = h.solved + at
    cdef double* direction = h.direction + at
    cdef double step = h.step, scaling = h.scaling
    cdef floating* s = pairs + 2 * h.newest * h.size
    cdef floating* u = s + h.size
    if h.combining:
        for i in range(lines):
            small[i] = <floating>h.mix[i]
        memset(line, 0, length * sizeof(floating))
        for i in range(0, lines, 6):
            h.k.combine(small + i, 0, 1, 1, pairs + i * h.size, h.size, min(6, lines - i), length,
                        line, 0, 1, 1, NOTHING)
        for i in range(length):
            direction[i] = -scaling * solved[i] - line[i]
        sums[0] += chosen.dual.dot(gradient, direction, length)
        return
    sums[lines] += chosen.dual.dot(gradient, solved, length)
    if not lines:
        return
    for i in range(length):
        s[i] = <floating>(step * direction[i])
    for i in range(length):
        u[i] = <floating>(solved[i] - h.solved_before[at + i])
    for i in range(length):
        line[i] = <floating>gradient[i]
    h.k.dots(line, 0, 1, pairs, h.size, lines, length, small, 0, False, NOTHING)
    for i in range(lines):
        sums[i] += small[i]
