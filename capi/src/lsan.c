/* LeakSanitizer's defaults for a program that oshcc links with -fsanitize=address or leak. They do what
 * lsan.supp does. The definitions are weak, so that the program's own take their place. */

__attribute__((weak)) const char *__lsan_default_suppressions(void) {
    return "leak:libfabric.so\nleak:libpmix.so\n";
}

__attribute__((weak)) const char *__lsan_default_options(void) { return "print_suppressions=0"; }
