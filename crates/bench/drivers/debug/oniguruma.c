/* Compiles regular expressions of many kinds, and searches a text with each. */
#include <string.h>

#include "oniguruma.h"

const int probe_interval = 5;

static const char *const patterns[] = {
    "(?<user>[\\w.+-]+)@(?<host>[a-z\\d-]+(?:\\.[a-z]{2,})+)",
    "(?i)stra(?:ss|\xc3\x9f)e|ca[f-h]\\p{Alpha}",
    "\\A(?<nested>\\((?:[^()]|\\g<nested>)*\\))",
    "(?<=\\s|^)(\\d{1,3})(?:,(\\d{3}))*+(?!\\d)",
    "(a|ab)(c|bcd)(d*)\\1?\\k<2>??",
    "(?x) [[:upper:]&&[^Q]] (?> \\w+ ) \\b (?(1)yes|no) | (x)",
    "(?~\\*/)\\*/\\R\\X",
    "^(?:(?<year>\\d{4})-(?<month>0[1-9]|1[0-2]))$|(?<!no)thing{2,5}",
};

int main(void) {
    static const UChar text[] = "(a(b)c) 12,345 abcd Stra\xc3\x9f" "e someone@example.org /* x */\n2024-07\nsomethinggg";
    const UChar *end = text + sizeof text - 1;
    OnigEncoding encoding = ONIG_ENCODING_UTF8;
    onig_initialize(&encoding, 1);
    for (size_t index = 0; index < sizeof patterns / sizeof *patterns; index++) {
        const UChar *pattern = (const UChar *)patterns[index];
        regex_t *regex;
        if (onig_new(&regex, pattern, pattern + strlen(patterns[index]), ONIG_OPTION_NONE, encoding, ONIG_SYNTAX_DEFAULT, NULL)) return 1;
        OnigRegion *region = onig_region_new();
        onig_search(regex, text, end, text, end, region, ONIG_OPTION_NONE);
        onig_region_free(region, 1);
        onig_free(regex);
    }
    return 0;
}
