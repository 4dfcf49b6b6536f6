"""Arena, gate, clock and flush for each kind of device, behind one interface."""
