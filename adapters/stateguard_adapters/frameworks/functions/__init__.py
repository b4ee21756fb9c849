"""Guard plain Python tools as records: their reads are remembered, and repeated before a write."""
