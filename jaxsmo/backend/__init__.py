"""What JAX and the hardware need: static shapes, float64, several devices, and workarounds."""
