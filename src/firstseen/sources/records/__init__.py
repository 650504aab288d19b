"""What all sensors of flows share: from the records that they report to the flows that detection expects."""
