/* Keeps a log of readings in a growable tensor, and uses it like any other tensor while it grows. */
#include <stdio.h>
#include <tarry/tarry.h>

enum { HOURS = 1000, HOURS_PER_REPORT = 250, HOURS_PER_DAY = 24 };
enum { HOUR, TEMPERATURE, COLUMNS };

static ty_status record(ty_tensor *log, int hour) {
    int of_day = hour % HOURS_PER_DAY, from_noon = of_day < 12 ? 12 - of_day : of_day - 12;
    const double row[COLUMNS] = {[HOUR] = hour, [TEMPERATURE] = 20 - from_noon + hour / 100.0};
    return ty_push(log, ty_from_data(row, sizeof row, TY_DIMS(COLUMNS), TY_F64));
}

static ty_status report(ty_tensor *log) {
    ty_tensor *last_day = ty_slice(ty_select(log, 1, TEMPERATURE), 0, -HOURS_PER_DAY, TY_END, 1);
    double mean = 0;
    ty_status status = ty_item(ty_mean(last_day, TY_ALL, false), &mean);
    if (status == TY_OK)
        printf("%4lld rows in room for %4lld; the last day's mean is %.1f\n", (long long)ty_extent(log, 0),
               (long long)ty_capacity(log), mean);
    return status;
}

/* log[log[:, TEMPERATURE] > limit] */
static ty_tensor *hotter_than(ty_tensor *log, double limit) {
    ty_index_item hot = ty_by(ty_gt(ty_select(log, 1, TEMPERATURE), ty_float(limit)));
    return ty_index(log, &hot, 1);
}

int main(void) {
    ty_scope scope = ty_scope_open();
    ty_tensor *log = ty_growable(TY_DIMS(16, COLUMNS), 0, TY_F32, NULL);
    ty_status status = ty_check(log);
    for (int hour = 0; status == TY_OK && hour < HOURS; hour++) {
        ty_scope turn = ty_scope_open();
        status = record(log, hour);
        if (status == TY_OK && (hour + 1) % HOURS_PER_REPORT == 0) status = report(log);
        ty_scope_close(turn);
    }
    if (status != TY_OK) fprintf(stderr, "%s\n", ty_last_error());
    if (status == TY_OK) status = ty_print(hotter_than(log, 29.1));
    ty_scope_close(scope);
    return status == TY_OK ? 0 : 1;
}
