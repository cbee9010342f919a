#include "kernels.h"

extern const InstructionSet baseline_set, avx2_set, avx512_set;

#ifdef __x86_64__
#include <cpuid.h>

static const InstructionSet* const built[] = {&baseline_set, &avx2_set, &avx512_set, nullptr};

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// __builtin_cpu_supports needs a runtime library that clang-cl does not link.
int usable_instruction_sets() {
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 1;
    // XCR0 tells which registers the system saves: bits 1 and 2 for AVX, and 5 to 7 for AVX-512.
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!has_all(saved, 0x6) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return 1;
    const unsigned avx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
    return has_all(saved, 0xe0) && has_all(b, avx512) ? 3 : 2;
}
#else
static const InstructionSet* const built[] = {&baseline_set, nullptr};

int usable_instruction_sets() { return 1; }
#endif

const InstructionSet* built_instruction_set(int index) { return built[index]; }
