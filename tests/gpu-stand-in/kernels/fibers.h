// Fibers: stacks between which one host thread switches by hand. A kernel's thread needs one only while it waits.
#pragma once

#pragma GCC visibility push(hidden)
namespace stand_in {

constexpr unsigned MOST_FIBERS = 256;

struct Fiber;

// A fiber that calls `body` when it is first switched to. It ends by switching to the fiber that `body` returns.
Fiber* new_fiber(Fiber* (*body)());

// The host thread's own stack counts as a fiber.
Fiber* current_fiber();

// Returns when another fiber switches back.
void switch_to(Fiber* next);

}  // namespace stand_in
#pragma GCC visibility pop
