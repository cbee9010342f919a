# LIBSVM text: `label qid:n index:value ... # comment`. A piece of it, from `first` to `stop`, ends
# with a line end or with the NUL that follows every `bytes`, so no scan needs another bound.

def count_libsvm(bytes text, isize first, isize stop):
    """The most rows and entries that a piece can hold."""
    cdef const char* at = text
    cdef isize i, rows = 1, entries = 0
    cdef uint8_t ends, colons
    with nogil:
        while first < stop:
            # Counters of one byte let the compiler use all its lanes.
            ends = colons = 0
            for i in range(first, min(first + 240, stop)):
                ends += (at[i] == c'\n') | (at[i] == c'\r')
                colons += at[i] == c':'
            first, rows, entries = first + 240, rows + ends, entries + colons
    return rows, entries


cdef inline const char* read_index(const char* at, int64_t* index) noexcept nogil:
    """Where the value after `index:` begins, or NULL."""
    cdef const char* start = at
    index[0] = 0
    while is_digit(at[0]) and index[0] < 1 << 30:
        at, index[0] = at + 1, 10 * index[0] + (at[0] - c'0')
    return at + 1 if at > start and at[0] == c':' else NULL


def parse_libsvm(bytes text, isize first, isize stop, int64_t limit, double[::1] labels,
                 int64_t[::1] lengths, int32_t[::1] indices, double[::1] values):
    """Fills the arrays, which have the room that `count_libsvm` asks for. A row without a label
    gets NaN.

    Returns the rows, the entries, the least and the greatest index, whether each row's indices
    rise, and where a token is bad, or else -1.
    """
    cdef const char* base = text
    cdef const char* at = base + first
    cdef const char* after = at
    cdef isize rows = 0, entries = 0
    cdef int64_t index, last = -1, least = limit, greatest = -1
    cdef bint in_row = False, rising = True, opens_row
    with nogil:
        while at < base + stop:
            if at[0] == c' ' or at[0] == c'\t':
                at += 1
            elif at[0] == c'\n' or at[0] == c'\r':
                at, in_row = at + 1, False
            elif at[0] == c'#':
                while at[0] and at[0] != c'\n' and at[0] != c'\r':
                    at += 1
            else:
                opens_row = not in_row
                if opens_row:
                    labels[rows], lengths[rows] = NAN, 0
                    rows, last, in_row = rows + 1, -1, True
                after = read_index(at, &index)
                if after != NULL:
                    after = read_decimal(after, &values[entries]) if index <= limit else NULL
                    indices[entries] = <int32_t>index
                    least, greatest = min(least, index), max(greatest, index)
                    rising, last = rising and index > last, index
                    entries, lengths[rows - 1] = entries + 1, lengths[rows - 1] + 1
                elif strncmp(at, b"qid:", 4) == 0:
                    after = at
                    while not ends_token(after[0]):
                        after += 1
                elif opens_row:
                    after = read_decimal(at, &labels[rows - 1])
                if after == NULL:
                    break
                at = after
    return rows, entries, least, greatest, rising, at - base if after == NULL else -1
