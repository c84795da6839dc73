/* The commands. Each takes the arguments from its own name on, and gives the program's exit status. */
#ifndef GPT2_COMMANDS_H
#define GPT2_COMMANDS_H

int generate_command(int argc, char **argv);
int train_command(int argc, char **argv);
int tokenize_command(int argc, char **argv);

#endif
