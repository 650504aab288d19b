"""The flow schema, the packet decoder and the flow meter."""
