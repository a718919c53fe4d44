/* glibc folded xlocale.h into locale.h. */
#include <locale.h>
