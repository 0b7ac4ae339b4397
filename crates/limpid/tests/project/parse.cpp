#include "common.h"
#include <string>

int parse(const char *text) try { return std::stoi(text); } catch (...) { return 2; }
