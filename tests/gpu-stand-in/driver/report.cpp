#include "report.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <string>

#include "settings.h"

namespace stand_in {

void fault(const char* format, ...) {
    char message[512];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fprintf(stderr, "stand-in: %s\n", message);
    _exit(70);
}

void log_event(int gpu, const char* event, const char* detail) {
    const std::string& path = settings().log;
    if (path.empty()) return;
    static const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    std::string line = std::to_string(gpu) + " " + event;
    if (detail) line += std::string(" ") + detail;
    line += "\n";
    // One unbuffered write, so that lines survive a kill and processes can share the file.
    if (write(file, line.data(), line.size()) < 0) fault("cannot write to %s", path.c_str());
}

}  // namespace stand_in
