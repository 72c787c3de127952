"""From loops over expressions to machine code, through LLVM."""
