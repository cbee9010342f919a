# From decimal text to the nearest double, without the GIL and whatever the locale.

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow) except? -1

cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"
    int __builtin_clzll(unsigned long long) nogil

cdef enum:
    LARGEST_POWER = 100

# The leading 64 bits of 10^k, rounded down, and the power of two of the last of those bits.
cdef uint64_t[2 * LARGEST_POWER + 1] TEN_BITS
cdef int[2 * LARGEST_POWER + 1] TEN_SHIFTS
cdef double[23] EXACT_TENS


cdef tabulate_tens():
    cdef object ten = 10, two = 2
    for k in list(range(-LARGEST_POWER, LARGEST_POWER + 1)):
        scaled = two**512 * ten**max(k, 0) // ten**max(-k, 0)
        excess = scaled.bit_length() - 64
        TEN_BITS[k + LARGEST_POWER], TEN_SHIFTS[k + LARGEST_POWER] = scaled >> excess, excess - 512
        if 0 <= k < 23:
            EXACT_TENS[k] = ten**k


tabulate_tens()


cdef inline bint is_digit(char c) noexcept nogil:
    return <uint8_t>(c - c'0') < 10


cdef inline bint ends_token(char c) noexcept nogil:
    return <uint8_t>c <= c' ' or c == c'#'


cdef inline const char* read_decimal(const char* at, double* out) noexcept nogil:
    """Where the token at `at` ends, or NULL if it is no number. A line end or NUL must follow."""
    cdef const char* start = at
    cdef uint64_t digits = 0
    cdef isize count = 0, power = 0, exponent = 0
    cdef bint negative = at[0] == c'-', cut = False, fraction = False, falls
    at += negative or at[0] == c'+'
    while True:
        while is_digit(at[0]):
            if digits < <uint64_t>1000000000000000000:
                digits, power = 10 * digits + (at[0] - c'0'), power - fraction
            else:
                cut, power = True, power + (not fraction)
            at, count = at + 1, count + 1
        if fraction or at[0] != c'.':
            break
        at, fraction = at + 1, True
    if at[0] | 32 == c'e':
        falls = at[1] == c'-'
        at += 1 + (falls or at[1] == c'+')
        count *= is_digit(at[0])
        while is_digit(at[0]) and exponent < 1000:
            at, exponent = at + 1, 10 * exponent + (at[0] - c'0')
        power += -exponent if falls else exponent
    if count and ends_token(at[0]) and round_decimal(digits, power, cut, out):
        out[0] = -out[0] if negative else out[0]
        return at
    while not ends_token(at[0]):
        at += 1
    return at if ask_python(start, at - start, out) else NULL


cdef inline bint round_decimal(uint64_t digits, isize power, bint cut, double* out) noexcept nogil:
    """`digits` * 10^`power`, unless it lies too near the middle between two doubles to tell."""
    if not digits or (digits < <uint64_t>1 << 53 and -23 < power <= 0):
        out[0] = <double><int64_t>digits / EXACT_TENS[-power if digits else 0]
        return True
    if not -LARGEST_POWER <= power <= LARGEST_POWER:
        return False
    cdef int zeros = __builtin_clzll(digits)
    cdef uint64_t top = <uint128>(digits << zeros) * TEN_BITS[power + LARGEST_POWER] >> 64
    cdef int spare = 10 + <int>(top >> 63)
    cdef uint64_t half = <uint64_t>1 << (spare - 1)
    # The product falls short by under two units, and by 16 more if digits were cut off.
    if half - (top & (2 * half - 1)) <= <uint64_t>(18 if cut else 2):
        return False
    cdef uint64_t exponent = TEN_SHIFTS[power + LARGEST_POWER] + 64 - zeros + spare + 1074
    # The leading bit, or a carry out of it, adds to the exponent.
    cdef uint64_t bits = (exponent << 52) + ((top >> (spare - 1)) + 1 >> 1)
    memcpy(out, &bits, 8)
    return True


cdef bint ask_python(const char* start, isize length, double* out) noexcept with gil:
    cdef bytes token = start[:length]
    try:
        out[0] = PyOS_string_to_double(token, NULL, NULL)
    except ValueError:
        return False
    return True
