"""The modules of bench/compare and bench/report."""
