// What the stand-in tells a test: faults, and the log of events.
#pragma once

namespace stand_in {

// Ends the process with status 70. It is for misuse that a real GPU might answer with wrong numbers, or with an
// error that the caller could swallow.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fault(const char* format, ...);

// Appends `GPU EVENT` or `GPU EVENT DETAIL` to STAND_IN_LOG.
void log_event(int gpu, const char* event, const char* detail = nullptr);

}  // namespace stand_in
