"""The judge's end of each kind of device: shared memory, the clock and the cache flush."""
