"""The compiler: importers, passes, the scheduler, targets, and running what they emit."""
