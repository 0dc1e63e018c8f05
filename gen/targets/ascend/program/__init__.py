"""The target program: buffers, and instructions that declare their pipe, reads and writes."""
