"""Running Stan: the toolchain, compiled programs, chains and their diagnostics."""
