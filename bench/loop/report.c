/* Writes the table and the JSON. */
#include "report.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/tools/machine.h"

void report_text_field(FILE *json, const char *key, const char *text) {
  fprintf(json, "\"%s\": \"", key);
  for (const unsigned char *c = (const unsigned char *)text; *c; c++)
    fprintf(json, *c < ' ' || *c > '~' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
  fputs("\", ", json);
}

FILE *report_open_json(const char *path) {
  FILE *json = strcmp(path, "-") == 0 ? stdout : fopen(path, "we");
  if (!json) err(EXIT_FAILURE, "cannot write %s", path);
  return json;
}

bench_report report_open(const bench_options *options, const char *library, int size) {
  bench_report report = {.options = options, .heading = OPERATION_COUNT};
  if (options->json) report.json = report_open_json(options->json);
  if (report.json != stdout) report.table = stdout;
  char processor[256];
  if (plait_os_processor_name(processor, sizeof processor))
    err(EXIT_FAILURE, "cannot name the processor");
  if (report.table)
    fprintf(report.table, "# %s, %d rank%s\n# Processor of rank 0: %s\n", library, size,
            size == 1 ? "" : "s", processor);
  if (report.json) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    fputc('{', report.json);
    report_text_field(report.json, "library", library);
    report_text_field(report.json, "host", host);
    report_text_field(report.json, "processor", processor);
    fprintf(report.json, "\"ranks\": %d, \"results\": [", size);
  }
  return report;
}

static void print_heading(const bench_report *report, const char *operation) {
  bool memory = report->options->memory;
  fprintf(report->table, "#\n# %s\n#%11s %11s %18s %6s %5s %6s %11s %8s %8s %7s%s\n", operation,
          "size", "count", "type", "redop", "root", "place", "time", "algbw", "busbw", "#wrong",
          memory ? "   memory" : "");
  fprintf(report->table, "#%11s %11s %38s %11s %8s %8s%s\n", "(B)", "(elements)", "", "(us)",
          "(GB/s)", "(GB/s)", memory ? "            (MiB)" : "");
}

void report_add(bench_report *report, const bench_call *call, const measurement *result) {
  const operation_info *operation = &operations[call->operation];
  double microseconds = result->median * 1e6, algbw = (double)call->bytes / result->median / 1e9;
  double busbw = algbw;
  if (operation->bus_factor) busbw *= operation->bus_factor * (call->size - 1.0) / call->size;
  size_t count = call_elements(call, call->block);
  int root = call_has(call, ROOTED) ? call->root : -1;
  bool checked = report->options->settings.check;
  char wrong[32];
  snprintf(wrong, sizeof wrong, "%.0f", result->wrong);

  if (report->table) {
    if (report->heading != call->operation) print_heading(report, operation->name);
    report->heading = call->operation;
    fprintf(report->table, "%12zu %11zu %18s %6s %5d %6s %11.2f %8.2f %8.2f %7s", call->bytes,
            count, call->dtype_name, call->reduction, root, call->in_place ? "in" : "out",
            microseconds, algbw, busbw, checked ? wrong : "N/A");
    if (report->options->memory) fprintf(report->table, " %8.1f", result->memory / (1 << 20));
    fputc('\n', report->table);
    fflush(report->table);
  }
  if (report->json) {
    fputs(report->results ? ",\n  {" : "\n  {", report->json);
    report_text_field(report->json, "collective", operation->name);
    report_text_field(report->json, "dtype", call->dtype_name);
    report_text_field(report->json, "reduction", call->reduction);
    report_text_field(report->json, "compression", plait_compression_name(call->compression));
    report_text_field(report->json, "algorithm", result->algorithm);
    fprintf(report->json,
            "\"root\": %d, \"in_place\": %s, \"shared\": %s, \"gap\": %zu, \"bytes\": %zu, "
            "\"count\": %zu, "
            "\"rounds\": %d, \"time_us\": %.3f, \"fastest_us\": %.3f, \"algbw\": %.6g, "
            "\"busbw\": %.6g, \"wrong\": %s, \"memory_bytes\": %.0f}",
            root, call->in_place ? "true" : "false", call->shared ? "true" : "false", call->gap,
            call->bytes, count, result->rounds, microseconds, result->fastest * 1e6, algbw, busbw,
            checked ? wrong : "null", result->memory);
  }
  report->results++;
}

void report_close(bench_report *report, double wrong) {
  if (report->table && report->results && report->options->settings.check)
    fprintf(report->table, "#\n# Wrong values: %.0f %s\n", wrong, wrong > 0 ? "FAILED" : "OK");
  if (report->json && (fputs("\n]}\n", report->json) < 0 || fclose(report->json)))
    err(EXIT_FAILURE, "cannot write %s", report->options->json);
}
