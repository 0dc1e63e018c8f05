"""Running emitted kernels: in simulation, on a device, against the reference, and timed."""
