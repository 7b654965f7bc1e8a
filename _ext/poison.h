/* Tells AddressSanitizer which parts of recycled memory are in use. Other builds do nothing. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define poison ASAN_POISON_MEMORY_REGION
#define unpoison ASAN_UNPOISON_MEMORY_REGION
#else
#define poison(address, size)
#define unpoison(address, size)
#endif
