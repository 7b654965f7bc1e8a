/* The compiler's atomic intrinsics, sequentially consistent. */
#define atomic_read(target) __atomic_load_n(target, __ATOMIC_SEQ_CST)
#define atomic_write(target, value) __atomic_store_n(target, value, __ATOMIC_SEQ_CST)
#define atomic_add(target, amount) __atomic_fetch_add(target, amount, __ATOMIC_SEQ_CST)
#define atomic_swap(target, value) __atomic_exchange_n(target, value, __ATOMIC_SEQ_CST)

#if defined(__x86_64__)
#define relax() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define relax() __asm__ __volatile__("yield")
#else
#define relax()
#endif
