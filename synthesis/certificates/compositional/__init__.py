"""The `compositional` certificate: room kinds are sampled once, and their intervals certify any plan on any map."""
