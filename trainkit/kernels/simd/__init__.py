"""All of trainkit's LLVM IR: pointers, 16-lane vectors, the register tile, Philox and atomics."""
