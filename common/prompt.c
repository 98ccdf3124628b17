#include "common/prompt.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

bool prompt_person_is_present(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO) &&
           (foreground <= 0 || foreground == getpgrp());
}

/* Reads by the byte, so that what follows the answer is left for the command. */
static bool answer_is_yes(void)
{
    char answer[8] = "";
    size_t length = 0;

    for (char byte = '\0'; byte != '\n' && byte != '\r';) {
        if (read(STDIN_FILENO, &byte, 1) != 1) {
            fputc('\n', stderr);
            return false;
        }
        if (byte > ' ' && length < sizeof(answer) - 1)
            answer[length++] = byte;
    }
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

bool prompt_confirm(const char *format, ...)
{
    va_list rest;

    /* Whatever was typed, or pushed into the terminal, before the question is no answer to it. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    va_start(rest, format);
    vfprintf(stderr, format, rest);
    va_end(rest);
    fputs(" [y/N] ", stderr);
    return answer_is_yes();
}
