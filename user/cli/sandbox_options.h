/* The options of the commands that make a sandbox for one command: run, learn and check. */
#pragma once

#include "user/cli/command.h"
#include "user/sandbox/sandbox.h"

extern const struct command_option sandbox_command_options[];

/* Fills in what the options say. The caller adds what is to run. */
int sandbox_options_read(const struct arguments *arguments, struct sandbox_options *options);

/* Prints error_message(). Returns STATUS_USAGE for -EINVAL and STATUS_NO_SANDBOX otherwise. */
int sandbox_failed(int error);

/* Prints an option and its value so that it can be pasted into a shell. */
void sandbox_option_print(FILE *out, const char *name, const char *value);

/* Lists the protected paths that were refused on standard error, with the option for them. */
void sandbox_report_files(const struct sandbox_outcome *outcome);
