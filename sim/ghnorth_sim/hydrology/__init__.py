"""The water balance: crop demand, root zones and valves."""
