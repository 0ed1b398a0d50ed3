"""Studies played against a simulated crowd. `report.simulate` is the way in."""
