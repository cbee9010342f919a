# Newton's method on a Likelihood, to the last digits and with some unknowns held. Near the
# optimum, BFGS updates take the place of new Hessians.

cdef class Inverse:
    """Of a Hessian, for steps that leave `held . beta` as it is."""

    cdef object memory
    cdef isize size
    cdef double* matrix
    cdef double* mapped

    def __init__(self, inverse, held):
        cdef isize i, size = len(inverse)
        cdef const double* line = <double*>address(held)
        self.size, self.memory = size, empty(size * size + size)
        self.matrix = <double*>address(self.memory)
        self.mapped = self.matrix + size * size
        memcpy(self.matrix, address(inverse), 8 * size * size)
        if line == NULL:
            return
        cdef double variance = max(self.apply(line, self.mapped), 1e-300)
        for i in range(size):
            chosen.dual.add_line(self.matrix + i * size, -self.mapped[i] / variance, self.mapped,
                                 size)

    cdef double apply(self, const double* vector, double* out) noexcept:
        """Returns vector . out."""
        cdef isize i
        for i in range(self.size):
            out[i] = chosen.dual.dot(self.matrix + i * self.size, vector, self.size)
        return chosen.dual.dot(vector, out, self.size)

    cdef bint update(self, const double* step, const double* change) noexcept:
        """Learns from a step and its change of the gradient, unless that shows no curvature."""
        cdef isize i, size = self.size
        cdef double curving = chosen.dual.dot(step, change, size)
        if not curving > 0:
            return False
        cdef double along = (1 + self.apply(change, self.mapped) / curving) / 2
        for i in range(size):
            self.mapped[i] = (along * step[i] - self.mapped[i]) / curving
        for i in range(size):
            chosen.dual.add_line(self.matrix + i * size, step[i], self.mapped, size)
            chosen.dual.add_line(self.matrix + i * size, self.mapped[i], step, size)
        return True


def polish(Likelihood model, start, double enough, free, held, near_inverse, isize max_steps):
    """Returns the fields of a `polish.Point`; see `polish.minimise`."""
    cdef isize i, size = model.size, steps = 0, age = 0, idle = 0
    cdef double value, gain, length, least = INFINITY
    cdef Inverse inverse = None if near_inverse is None else Inverse(near_inverse, held)
    point, slopes, work = vector_of(<double*>address(start), size), empty(size), empty(2 * size)
    cdef double* beta = <double*>address(point)
    cdef double* gradient = <double*>address(slopes)
    cdef double* uphill = <double*>address(work)
    cdef double* change = uphill + size
    model.go_to(beta)
    while True:
        value = model.value
        memcpy(gradient, model.gradient, 8 * size)
        if not fabs(value) < INFINITY:
            return point, INFINITY, slopes, INFINITY, 0
        if inverse is None:
            inverse, age = Inverse(invert(model.upper_hessian(), free, model.workers), held), 0
        gain = inverse.apply(gradient, uphill) / 2
        if held is not None:
            hold(<double*>address(held), uphill, size)
        idle += 1
        if gain < least / 2:
            least, idle = gain, 0
        # Rounding can keep the gain from falling further.
        if gain <= enough or (idle > 5 and gain < 1e-9):
            chosen.dual.add_line(beta, -1, uphill, size)
            return point, value - gain, slopes, max(gain, 0), steps
        length = descend_along(model, beta, uphill, gain, change) if steps < max_steps else 0
        if not length:
            return point, value, slopes, gain, steps
        for i in range(size):
            beta[i], uphill[i] = model.beta[i], -length * uphill[i]
            change[i] = model.gradient[i] - gradient[i]
        steps, age = steps + 1, age + 1
        if length < 1 or gain > 0.2 or age > 8 or not inverse.update(uphill, change):
            inverse = None


cdef void hold(const double* held, double* step, isize size) noexcept:
    """The rounding of a nearly singular inverse would move `held . beta`."""
    cdef isize last = size - 1
    while last and held[last] == 0:
        last -= 1
    step[last] -= chosen.dual.dot(held, step, size) / held[last]


cdef double descend_along(Likelihood model, const double* beta, const double* uphill, double gain,
                          double* trial) except -1:
    """Takes the model from `beta` to a lower value. Returns the step's length, or 0 if it fails."""
    cdef double value = model.value, length = 1, rounding = 1e-13 * (fabs(value) + model.loss)
    cdef isize i, _
    for _ in range(60):
        for i in range(model.size):
            trial[i] = beta[i] - length * uphill[i]
        model.go_to(trial)
        if model.value <= value - 0.1 * length * gain + rounding:
            return length
        length /= 3
    return 0
