"""Programs and plans as C++ text."""
