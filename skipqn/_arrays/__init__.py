"""Array namespaces, random numbers and elementwise functions, for any array library."""
