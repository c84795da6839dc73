#include "progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define SECONDS_BETWEEN_FRAMES 0.05
#define SECONDS_BETWEEN_LINES 5.0

enum { WIDEST_BAR = 30, FIGURES_WIDTH = 52, USUAL_COLUMNS = 80 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

progress progress_begin(int64_t epoch, int64_t epochs, int64_t images) {
    const char *terminal = getenv("TERM");
    progress p = {.epoch = epoch, .epochs = epochs, .images = images, .started = now()};
    p.shown = p.started;
    p.on_terminal = isatty(STDOUT_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    return p;
}

static int terminal_columns(void) {
    struct winsize size;
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS;
}

/* Draws the bar with a space after it; or nothing, if there is no room. */
static void draw_bar(char *text, int width, double share) {
    if (width <= 0) return;
    int filled = (int)(share * width);
    *text++ = '[';
    for (int i = 0; i < width; i++) *text++ = i < filled ? '#' : '-';
    *text++ = ']';
    *text = ' ';
}

static void show(progress *p) {
    p->shown = now();
    double done = (double)p->images_done, share = done / (double)p->images;
    int columns = p->on_terminal ? terminal_columns() : 0;
    char bar[WIDEST_BAR + sizeof "[] "] = "", line[160];
    draw_bar(bar, columns - FIGURES_WIDTH < WIDEST_BAR ? columns - FIGURES_WIDTH : WIDEST_BAR, share);
    snprintf(line, sizeof line, "epoch %" PRId64 "/%" PRId64 " %s%3d%%  loss %.4f  %.0f images/s", p->epoch, p->epochs,
             bar, (int)(100 * share), p->loss_sum / done, done / (p->shown - p->started));
    /* A line that wrapped could not be drawn over. */
    if (p->on_terminal) {
        printf("\r%.*s\033[K", columns - 1, line);
    } else {
        puts(line);
    }
    fflush(stdout);
}

void progress_add(progress *p, int64_t images, double loss) {
    p->images_done += images;
    p->loss_sum += loss * (double)images;
    double pause = p->on_terminal ? SECONDS_BETWEEN_FRAMES : SECONDS_BETWEEN_LINES;
    if (p->images_done < p->images && now() - p->shown >= pause) show(p);
}

void progress_end(progress *p) {
    if (p->images_done == 0) return;
    show(p);
    if (p->on_terminal) putchar('\n');
}
