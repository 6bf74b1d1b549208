#include "fibers.h"

#include <sanitizer/common_interface_defs.h>

#include <cstddef>

// Pushes the registers that a call must preserve, saves the stack pointer, and does the reverse on another stack.
// `swapcontext` would make a system call each time.
extern "C" void swap_stack(void** save, void* load);
asm(R"(
    .pushsection .text
    .globl swap_stack
    .hidden swap_stack
swap_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");

namespace stand_in {

struct Fiber {
    void* stack_pointer;
    Fiber* (*body)();
    Fiber* next_idle;
    // For AddressSanitizer.
    const void* stack;
    size_t stack_bytes;
    void* fake_stack;
};

namespace {

constexpr int SAVED_REGISTERS = 6;
// Room for a sanitizer's report. The odd cache lines keep the stacks' tops from competing for the same cache sets.
constexpr size_t STACK_BYTES = (256 << 10) + 5 * 64;

// One more, since a fiber that ends makes its successor before it leaves its own stack.
alignas(64) char stacks[MOST_FIBERS + 1][STACK_BYTES];
Fiber fibers[MOST_FIBERS + 1];
unsigned fibers_made = 0;
Fiber* idle = nullptr;
Fiber host;
Fiber* current = &host;

// AddressSanitizer must be told which stack is in use. Each fiber keeps its fake stack from one life to the next.
#ifdef __SANITIZE_ADDRESS__
Fiber* previous;

void announce_switch(Fiber* next) {
    previous = current;
    __sanitizer_start_switch_fiber(&current->fake_stack, next->stack, next->stack_bytes);
}

void announce_arrival() {
    __sanitizer_finish_switch_fiber(current->fake_stack, &previous->stack, &previous->stack_bytes);
}
#else
void announce_switch(Fiber*) {}
void announce_arrival() {}
#endif

void begin_fiber() {
    announce_arrival();
    Fiber* next = current->body();
    current->next_idle = idle;
    idle = current;
    switch_to(next);
}

Fiber* unused_fiber() {
    if (Fiber* fiber = idle) {
        idle = fiber->next_idle;
        return fiber;
    }
    Fiber* fiber = &fibers[fibers_made];
    fiber->stack = stacks[fibers_made];
    fiber->stack_bytes = STACK_BYTES;
    fibers_made++;
    return fiber;
}

}  // namespace

Fiber* new_fiber(Fiber* (*body)()) {
    Fiber* fiber = unused_fiber();
    // What `swap_stack` pops: the registers, then where to go. Above is a null return address, as after a call.
    void** top = reinterpret_cast<void**>(stacks[fiber - fibers] + STACK_BYTES);
    top[-1] = nullptr;
    top[-2] = reinterpret_cast<void*>(begin_fiber);
    fiber->stack_pointer = top - 2 - SAVED_REGISTERS;
    fiber->body = body;
    return fiber;
}

Fiber* current_fiber() { return current; }

void switch_to(Fiber* next) {
    if (next == current) return;
    announce_switch(next);
    Fiber* leaving = current;
    current = next;
    swap_stack(&leaving->stack_pointer, next->stack_pointer);
    announce_arrival();
}

}  // namespace stand_in
