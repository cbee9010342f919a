# A quadratic model plus an elastic-net penalty, minimised by coordinate sweeps, which find the
# non-zeros, and by conjugate gradients on those, which correlated columns do not slow as much.

# Keeps a step along dependent columns finite.
cdef double LIFT = 1e-14

ctypedef pair[double, isize] Crossing


cdef class Quadratic:
    """A subclass knows the Hessian H through a state: some linear image of a vector v.

    It covers the `live` entries of the caller's contiguous float64 vectors, and numbers them anew.
    """

    cdef const Kernels* k
    cdef isize size, state_size, n_face
    cdef list arrays
    cdef const isize* live
    cdef double* diagonal
    # Whether the preconditioner is a factor, which makes a close solve cheap.
    cdef bint factored
    # The last minimisation's moves of one unknown, and whether they were enough.
    cdef readonly isize operations
    cdef readonly bint finished
    # The problem, and the point with its state.
    cdef double* g
    cdef double* l1
    cdef double* l2
    cdef double* x
    cdef double* moved
    cdef double gained, accuracy
    # The unknowns that are not held at zero, and vectors over those.
    cdef isize* face
    cdef double* residual
    cdef double* solved
    cdef double* search
    cdef double* product
    cdef double* step
    cdef double* step_state
    cdef double* search_state
    cdef Crossing* crossings

    cdef void add(self, double* state, isize i, double amount) noexcept nogil:
        """v[i] += amount"""

    cdef double dot(self, const double* state, isize i) noexcept nogil:
        """(H v)[i]"""

    cdef isize prepare(self, Workers workers) except -1:
        """Readies `precondition` for a new face, and returns the most steps to take on it."""
        return 200

    cdef int precondition(self) except -1:
        cdef isize f
        for f in range(self.n_face):
            self.solved[f] = self.residual[f] / self.stiffness(self.face[f])
        return 0

    cdef double* numbers(self, isize count) except NULL:
        self.arrays.append(empty(count + 1))
        return <double*>address(self.arrays[len(self.arrays) - 1])

    cdef int allocate(self, live, isize state_size) except -1:
        cdef isize n = len(live)
        self.k, self.size, self.state_size, self.arrays = chosen.dual, n, state_size, [live]
        self.live = <isize*>address(live)
        cdef double* at = self.numbers(13 * n + 3 * state_size)
        self.diagonal, self.g, self.l1, self.l2 = at, at + n, at + 2 * n, at + 3 * n
        self.x, self.residual, self.solved = at + 4 * n, at + 5 * n, at + 6 * n
        self.search, self.product, self.step = at + 7 * n, at + 8 * n, at + 9 * n
        self.face, self.crossings = <isize*>(at + 10 * n), <Crossing*>(at + 11 * n)
        self.moved = at + 13 * n
        self.step_state, self.search_state = self.moved + state_size, self.moved + 2 * state_size
        return 0

    cdef inline double stiffness(self, isize i) noexcept nogil:
        return self.diagonal[i] + self.l2[i] + 1e-200

    cdef inline double slope(self, isize i) noexcept nogil:
        """Of all but the L1 penalty."""
        return self.g[i] + self.dot(self.moved, i) + self.l2[i] * self.x[i]

    def minimise(self, theta, gradient, l1, l2, direction, double accuracy, isize most_operations,
                 Workers workers):
        """Writes the step from `theta` to the minimum, to a relative `accuracy`.

        Returns the step's first-order change of the loss plus its change of the penalty.
        """
        cdef const double* start = <double*>address(theta)
        cdef double* out = <double*>address(direction)
        cdef isize i, flips = 0
        cdef double change = INFINITY, before, total = 0
        self.gather(self.x, theta)
        self.gather(self.g, gradient)
        self.gather(self.l1, l1)
        self.gather(self.l2, l2)
        self.gained, self.accuracy, self.operations = 0, accuracy, 0
        memset(self.moved, 0, 8 * self.state_size)
        # A close solve begins on the signs that are given, and starts over after any change.
        cdef bint close = self.factored and accuracy < 0.03, solve = close
        while self.operations < most_operations:
            while solve and self.operations < most_operations:
                solve = self.solve_on_face(workers) and close
            before = change
            with nogil:
                change = self.sweep(&flips)
            workers.raise_if_stopped()
            if not change > self.negligible(0) and not (flips and close):
                break
            solve = close or (change > 0.25 * before and 50 * flips <= self.size)
        self.finished = self.operations < most_operations
        memset(out, 0, direction.nbytes)
        for i in range(self.size):
            before = start[self.live[i]]
            change = out[self.live[i]] = self.x[i] - before
            total += ((self.g[i] + self.l2[i] * (before + change / 2)) * change
                      + self.l1[i] * (fabs(self.x[i]) - fabs(before)))
        return total

    cdef int gather(self, double* out, vector) except -1:
        cdef const double* values = <double*>address(vector)
        cdef isize i
        for i in range(self.size):
            out[i] = values[self.live[i]]
        return 0

    def breach_outside(self, gradient, l1):
        """By how much, relatively, a slope exceeds its penalty among the other unknowns."""
        cdef const double* g = <double*>address(gradient)
        cdef const double* limits = <double*>address(l1)
        cdef isize i, inside = 0
        cdef double worst = 0
        for i in range(<isize>gradient.size):
            if inside < self.size and self.live[inside] == i:
                inside += 1
            elif fabs(g[i]) > limits[i]:
                worst = max(worst, fabs(g[i]) / limits[i] - 1)
        return worst

    cdef inline double negligible(self, double pending) noexcept nogil:
        return self.accuracy * self.accuracy * (self.gained + pending)

    cdef double sweep(self, isize* flips) noexcept nogil:
        """Returns twice the least that it gained, and counts the changes of sign."""
        cdef isize i
        cdef double h, old, new, total = 0
        flips[0] = 0
        for i in range(self.size):
            h, old = self.stiffness(i), self.x[i]
            new = h * old - self.slope(i)
            new = copysign(fabs(new) - self.l1[i], new) / h if fabs(new) > self.l1[i] else 0
            # A move within the rounding of the slope would only undo the last one.
            if fabs(new - old) * h > 1e-14 * fabs(self.g[i]) or (new == 0 and old != 0):
                self.add(self.moved, i, new - old)
                self.x[i] = new
                total += h * (new - old) * (new - old)
                flips[0] += self.l1[i] > 0 and not new * old > 0
        self.gained += total
        self.operations += self.size
        return total

    cdef int solve_on_face(self, Workers workers) except -1:
        """Moves toward the minimum for the present signs. True if a non-zero became zero."""
        cdef isize f, i, n = 0, iteration
        cdef double size, before = INFINITY, curvature, length, energy = 0
        with nogil:
            for i in range(self.size):
                if self.x[i] != 0 or (self.l1[i] == 0 and self.diagonal[i] > 0):
                    self.face[n], self.step[n], self.search[n] = i, 0, 0
                    self.residual[n] = -self.slope(i) - copysign(self.l1[i], self.x[i])
                    n += 1
        self.n_face = n
        memset(self.step_state, 0, 8 * self.state_size)
        for iteration in range(self.prepare(workers)):
            self.precondition()
            size = self.k.dot(self.residual, self.solved, n)
            if not size > self.negligible(energy) or (iteration % 8 == 7 and self.has_crossed()):
                break
            with nogil:
                for f in range(n):
                    self.search[f] = self.solved[f] + size / before * self.search[f]
                curvature = self.multiply()
                length = size / curvature if curvature > 0 else iteration == 0
                self.k.add_line(self.step, length, self.search, n)
                self.k.add_line(self.step_state, length, self.search_state, self.state_size)
                self.k.add_line(self.residual, -length, self.product, n)
            energy, before = energy + length * size, size
            workers.raise_if_stopped()
            if not curvature > 0:
                break
        self.operations += n // 2 + 1
        return 0 < energy < INFINITY and self.follow_step(energy)

    cdef double multiply(self) noexcept nogil:
        """product = H search. Returns the curvature along `search`."""
        cdef isize f, i
        memset(self.search_state, 0, 8 * self.state_size)
        for f in range(self.n_face):
            self.add(self.search_state, self.face[f], self.search[f])
        for f in range(self.n_face):
            i = self.face[f]
            self.product[f] = (self.dot(self.search_state, i)
                               + (self.l2[i] + LIFT * self.diagonal[i]) * self.search[f])
        self.operations += self.n_face
        return self.k.dot(self.search, self.product, self.n_face)

    cdef inline bint crosses(self, isize f) noexcept nogil:
        cdef double x = self.x[self.face[f]]
        return self.l1[self.face[f]] > 0 and (x > 0) != (x + self.step[f] > 0)

    cdef bint has_crossed(self) noexcept nogil:
        """Further steps on a face that will be left are mostly wasted."""
        cdef isize f
        for f in range(self.n_face):
            if self.crosses(f):
                return True
        return False

    cdef bint follow_step(self, double energy) noexcept nogil:
        """Goes along `step` for as long as that gains. An unknown that meets zero stays there."""
        cdef isize f, i, count = 0, passed = 0
        cdef double slope = -energy, curvature = energy, at = 0, until, d, pull
        for f in range(self.n_face):
            if self.crosses(f):
                self.crossings[count] = Crossing(-self.x[self.face[f]] / self.step[f], f)
                count += 1
        sort(self.crossings, self.crossings + count)
        while slope < 0:
            until = self.crossings[passed].first if passed < count else 1
            d = until - at
            if slope + d * curvature > 0:
                d = -slope / curvature
            self.gained -= d * (2 * slope + d * curvature)
            if passed == count or d < until - at:
                at += d
                break
            at, slope, f = until, slope + d * curvature, self.crossings[passed].second
            i, d = self.face[f], self.step[f]
            pull = self.dot(self.step_state, i) + self.l2[i] * d
            slope -= d * (self.slope(i) + at * pull + copysign(self.l1[i], self.x[i]))
            curvature += d * (d * self.stiffness(i) - 2 * pull)
            self.add(self.step_state, i, -d)
            self.add(self.moved, i, -self.x[i])
            self.x[i] = self.step[f] = 0
            passed += 1
        for f in range(self.n_face):
            self.x[self.face[f]] += at * self.step[f]
        self.k.add_line(self.moved, at, self.step_state, self.state_size)
        return passed > 0
