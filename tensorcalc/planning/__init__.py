"""Orders, fusion, layouts and routes: a routine in, a plan out."""
