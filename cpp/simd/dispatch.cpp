#include "simd/dispatch.hpp"

#include <cctype>
#include <cstdlib>
#include <stdexcept>
#include <string>

#if defined(FASTKM_HAS_AVX2)
#include <cpuid.h>
#elif defined(FASTKM_HAS_NEONDOT) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace fastkm {

extern const Kernels baseline_kernels, avx2_kernels, avxvnni_kernels, avx512_kernels,
    avx512vnni_kernels, neon_kernels, neondot_kernels;

namespace {

#if defined(FASTKM_HAS_AVX2)
/// Reads CPUID leaf 1, because older compilers' `__builtin_cpu_supports` lacks F16C.
bool cpu_has_f16c() {
    unsigned ecx = 0;
    unsigned unused = 0;
    return __get_cpuid(1, &unused, &unused, &ecx, &unused) != 0 && (ecx & bit_F16C) != 0;
}
#endif

#if defined(FASTKM_HAS_AVXVNNI)
/// Reads CPUID leaf 7, subleaf 1, EAX bit 4: older Clang's `__builtin_cpu_supports` lacks it.
bool cpu_has_avx_vnni() {
    unsigned eax = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & (1U << 4U)) != 0;
}
#endif

#if defined(FASTKM_HAS_NEONDOT)
bool cpu_has_neon_dot() {
#if defined(__linux__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__APPLE__)
    return true;
#else
    return false;
#endif
}
#endif

std::vector<const Kernels*> detect_supported_kernels() {
    std::vector<const Kernels*> supported{&baseline_kernels};
#if defined(FASTKM_HAS_AVX2)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !cpu_has_f16c())
        return supported;
    supported.push_back(&avx2_kernels);
#endif
#if defined(FASTKM_HAS_AVXVNNI)
    if (cpu_has_avx_vnni()) supported.push_back(&avxvnni_kernels);
#endif
#if defined(FASTKM_HAS_AVX512)
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
        !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512bw")) {
        return supported;
    }
    supported.push_back(&avx512_kernels);
#endif
#if defined(FASTKM_HAS_AVX512VNNI)
    if (__builtin_cpu_supports("avx512vnni")) supported.push_back(&avx512vnni_kernels);
#endif
#if defined(FASTKM_HAS_NEON)
    supported.push_back(&neon_kernels);
#endif
#if defined(FASTKM_HAS_NEONDOT)
    if (cpu_has_neon_dot()) supported.push_back(&neondot_kernels);
#endif
    return supported;
}

}  // namespace

const std::vector<const Kernels*>& get_supported_kernels() {
    static const std::vector<const Kernels*> supported = detect_supported_kernels();
    return supported;
}

size_t get_active_isa() {
    const std::vector<const Kernels*>& supported = get_supported_kernels();
    const char* requested = std::getenv("FASTKM_ISA");
    if (requested == nullptr || *requested == 0) return supported.size() - 1;
    std::string name = requested;
    for (char& letter : name)
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    std::string choices;
    for (size_t i = 0; i < supported.size(); ++i) {
        if (name == supported[i]->name) return i;
        choices += (i == 0 ? "'" : ", '") + std::string(supported[i]->name) + "'";
    }
    throw std::invalid_argument("FASTKM_ISA is '" + name + "'; this CPU supports " + choices);
}

}  // namespace fastkm
