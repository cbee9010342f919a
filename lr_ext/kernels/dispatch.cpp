#include "kernels.h"

extern const InstructionSet baseline_set, avx2_set, avx512_set;

#ifdef __x86_64__
static const InstructionSet* const built[] = {&baseline_set, &avx2_set, &avx512_set, nullptr};

// The builtin also asks XCR0 whether the system saves the wide registers.
int usable_instruction_sets() {
    if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))) return 1;
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? 3 : 2;
}
#else
static const InstructionSet* const built[] = {&baseline_set, nullptr};

int usable_instruction_sets() { return 1; }
#endif

const InstructionSet* built_instruction_set(int index) { return built[index]; }
