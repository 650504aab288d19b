"""Sources that never end: interfaces, flow ports, growing logs and pipes."""
