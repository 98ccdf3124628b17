/* Questions for a person at the terminal. */
#pragma once

#include <stdbool.h>

#include "common/macros.h"

bool prompt_person_is_present(void);

/* Asks on standard error. Anything but a yes is a no. */
bool prompt_confirm(const char *format, ...) PRINTF_LIKE(1);
