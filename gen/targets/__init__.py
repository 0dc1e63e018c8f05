"""Back ends: each turns scheduled kernels into source, and can check and run that source."""
