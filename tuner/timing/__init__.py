"""How long does a kernel take, and how long must it? Timing, peers, ceilings and hardware counters."""
